#include "media/container/diagnosis.h"

#include <libavutil/avstring.h>
#include <stdio.h>

#include "base/util.h"
#include "media/container/mp4_boxes.h"

enum { HEAD_BYTES = 4096, QUOTE_BYTES = 100, MAX_BOXES_READ = 64 };

void vt_quote(char *shown, size_t capacity, const uint8_t *text, size_t size) {
    size_t used = 0, i = 0;
    for (; i < size && used + sizeof "\\xff..." <= capacity; i++) {
        if (text[i] >= ' ' && text[i] <= '~' && text[i] != '\\' && text[i] != '\'')
            shown[used++] = (char)text[i];
        else
            used += (size_t)snprintf(shown + used, capacity - used, "\\x%02x", text[i]);
    }
    av_strlcpy(shown + used, i < size ? "..." : "", capacity - used);
}

/* ---- Binary files ---- */

static const char *name_by_signature(const uint8_t *head, size_t size) {
#define SIGNATURE(offset, bytes, name)                                                                       \
    {                                                                                                        \
        offset, bytes, sizeof(bytes) - 1, name                                                               \
    }
    static const struct {
        size_t offset;
        const char *bytes;
        size_t size;
        const char *name;
    } signatures[] = {
        SIGNATURE(0, "PK\3\4", "a ZIP archive; extract the video first"),
        SIGNATURE(0, "PK\5\6", "an empty ZIP archive"),
        SIGNATURE(257, "ustar", "a tar archive; extract the video first"),
        SIGNATURE(0, "Rar!\x1A\7", "a RAR archive; extract the video first"),
        SIGNATURE(0, "7z\xBC\xAF\x27\x1C", "a 7z archive; extract the video first"),
        SIGNATURE(0, "\x1F\x8B\x08", "a gzip archive; decompress it first"),
        SIGNATURE(4, "1AY&SY", "a bzip2 archive; decompress it first"),
        SIGNATURE(0, "\3757zXZ\0", "an xz archive; decompress it first"),
        SIGNATURE(0, "\x28\xB5\x2F\xFD", "a Zstandard archive; decompress it first"),
        SIGNATURE(0, "%PDF-", "a PDF document"),
        SIGNATURE(0, "\x93NUMPY", "a NumPy array"),
        SIGNATURE(0, "PAR1", "a Parquet table"),
        SIGNATURE(0, "\0\5\x16\7", "the AppleDouble file that macOS writes beside the real one"),
    };
#undef SIGNATURE
    for (size_t i = 0; i < VT_COUNT_OF(signatures); i++)
        if (signatures[i].offset + signatures[i].size <= size &&
            memcmp(head + signatures[i].offset, signatures[i].bytes, signatures[i].size) == 0)
            return signatures[i].name;
    return NULL;
}

static bool is_all_zero(const uint8_t *head, size_t size) {
    return head[0] == 0 && memcmp(head, head + 1, size - 1) == 0;
}

/* Returns what an MP4 lacks, or NULL if it is none or has all its parts. */
static const char *missing_from_mp4(VtBoxReader *reader, int64_t file_size) {
    uint32_t first = vt_box_read_32(reader, 4);
    if (first == VT_BOX_TYPE('s', 't', 'y', 'p') || first == VT_BOX_TYPE('m', 'o', 'o', 'f'))
        return "it is one segment of a stream, without the table of contents (moov); put the stream's "
               "initialisation segment before it";
    if (first != VT_BOX_TYPE('f', 't', 'y', 'p'))
        return NULL;
    bool has_moov = false, has_samples = false;
    int64_t position = 0;
    for (int count = 0; count < MAX_BOXES_READ; count++) {
        VtBox box = vt_box_at(reader, position, file_size);
        if (!box.end)
            return has_moov && !has_samples
                       ? "it has a header but no samples, as in an unfinished recording or download, or "
                         "a stream's initialisation segment"
                       : NULL;
        if (box.type == VT_BOX_TYPE('m', 'o', 'o', 'v') && box.is_cut)
            return "it ends within its table of contents (moov), as in an unfinished recording or download";
        has_samples |= box.type == VT_BOX_TYPE('m', 'd', 'a', 't') && box.end > box.start;
        has_moov |= box.type == VT_BOX_TYPE('m', 'o', 'o', 'v');
        position = box.end;
    }
    return NULL;
}

/* ---- Text ---- */

/* Makes one line of text that is UTF-8, or UTF-16 or UTF-32 with a byte order mark. Each run of white space
 * becomes a space. Returns false if the bytes are not text. */
static bool as_line(char *line, const uint8_t *head, size_t size) {
    size_t start = 0, unit = 1, low_byte = 0, length = 0;
    if (memcmp(head, "\xEF\xBB\xBF", 3) == 0) {
        start = 3;
    } else if (memcmp(head, "\xFF\xFE", 2) == 0) {
        start = unit = head[2] || head[3] ? 2 : 4;
    } else if (memcmp(head, "\xFE\xFF", 2) == 0 || memcmp(head, "\0\0\xFE\xFF", 4) == 0) {
        start = unit = head[0] ? 2 : 4;
        low_byte = unit - 1;
    }
    size_t controls = 0;
    for (size_t at = start; at + unit <= size; at += unit) {
        uint8_t byte = head[at + low_byte];
        for (size_t i = 0; i < unit; i++)
            byte = i != low_byte && head[at + i] ? '?' : byte;
        if (byte == 0)
            return false;
        controls += byte < ' ' && !av_isspace(byte);
        if (!av_isspace(byte))
            line[length++] = (char)byte;
        else if (length > 0 && line[length - 1] != ' ')
            line[length++] = ' ';
    }
    length -= length > 0 && line[length - 1] == ' ';
    line[length] = '\0';
    /* Random bytes have a control character in every nine. */
    enum { LEAST_BYTES_PER_CONTROL = 16 };
    return controls * LEAST_BYTES_PER_CONTROL <= length;
}

static const char *name_of_pointer(const char *line) {
    if (av_stristart(line, "version https://git-lfs", NULL) ||
        av_stristart(line, "version https://hawser", NULL))
        return "a Git LFS pointer, not the video itself; fetch that with 'git lfs pull'";
    if (strstr(line, "annex/objects/") && !strchr(line, '<') && !strchr(line, '{'))
        return "a git-annex pointer, not the video itself; fetch that with 'git annex get'";
    if (strstr(line, "outs: - ") && strstr(line, " path: "))
        return "a DVC pointer, not the video itself; fetch that with 'dvc pull'";
    return NULL;
}

static bool is_html(const char *line) {
    static const char *const tags[] = {"<!doctype html", "<html",  "<head", "<body",
                                       "<script",        "<meta ", "<h1"};
    for (size_t i = 0; i < VT_COUNT_OF(tags) && line[0] == '<'; i++)
        if (av_stristr(line, tags[i]))
            return true;
    return false;
}

static VtStatus name_text(const char *line, VtError *error) {
    const char *pointer = name_of_pointer(line);
    if (pointer)
        return vt_fail(error, VT_ERROR_OPEN, "it is %s", pointer);
    const char *kind = "text", *quoted = line, *introduction = "it begins";
    size_t size = strlen(line);
    if (is_html(line)) {
        kind = "a web page (HTML)";
        const char *title = av_stristr(line, "<title>");
        if (title) {
            introduction = "its title is";
            quoted = title + strlen("<title>");
            size = strcspn(quoted, "<");
        }
    } else if (line[0] == '<') {
        kind = "an XML document";
        const char *declaration_end = av_stristart(line, "<?xml", NULL) ? strstr(line, "?>") : NULL;
        quoted = declaration_end ? declaration_end + strspn(declaration_end, "?> ") : line;
        size = strlen(quoted);
    } else if (line[0] == '{' || (line[0] == '[' && line[1] && strchr(" {[\"]", line[1]))) {
        kind = "a JSON document";
    }
    char shown[QUOTE_BYTES];
    vt_quote(shown, sizeof shown, (const uint8_t *)quoted, size);
    return vt_fail(error, VT_ERROR_OPEN, "it is %s, not a video, as when a download has failed; %s '%s'",
                   kind, introduction, shown);
}

/* ---- All kinds ---- */

static VtStatus name_mp4(VtSource *source, const uint8_t *head, int64_t size, VtError *error) {
    uint8_t block[VT_BOX_BLOCK_BYTES];
    VtReadAhead read_ahead = vt_read_ahead(source);
    VtBoxReader reader = {
        .given = {head, 0, size}, .read_ahead = &read_ahead, .error = error, .block = block};
    const char *missing = missing_from_mp4(&reader, vt_source_size(source));
    vt_read_ahead_clear(&read_ahead);
    VT_TRY(reader.status);
    return missing ? vt_fail(error, VT_ERROR_OPEN, "%s", missing) : error->status;
}

VtStatus vt_diagnose(VtSource *source, VtError *error) {
    if (!vt_source_is_seekable(source))
        return error->status;
    uint8_t head[HEAD_BYTES] = {0};
    int64_t size;
    VT_TRY(vt_source_read(source, head, 0, sizeof head, &size, error));
    if (size == 0)
        return error->status;
    const char *name = name_by_signature(head, (size_t)size);
    if (name)
        return vt_fail(error, VT_ERROR_OPEN, "it is not a video, but %s", name);
    if (is_all_zero(head, (size_t)size))
        return vt_fail(
            error, VT_ERROR_OPEN,
            "it %s, as in an unfinished recording or download whose space was reserved but never written",
            size == vt_source_size(source) ? "holds only zero bytes" : "begins with nothing but zero bytes");
    char line[HEAD_BYTES + 1] = "";
    /* A few formats have a header of text, and their own error says more. */
    if (as_line(line, head, (size_t)size) && !av_strstart(line, "YUV4MPEG2", NULL))
        return name_text(line, error);
    return name_mp4(source, head, size, error);
}
