/* Opens and reads every odd, damaged and special clip through random access, on one thread and on several.
 * Random reads must agree with a sequential one. Under the sanitizers, this also finds leaks on the paths
 * that only such files take. */
#include <glob.h>
#include <math.h>

#include "access/index/saved.h"
#include "frames.h"

enum { RANDOM_READS = 4 };

/* Returns the index after saving and loading it. */
static VtIndex *reloaded(const VtIndex *index) {
    size_t size = vt_index_saved_size(index);
    uint8_t *bytes = malloc(size);
    CHECK(bytes);
    vt_index_save(index, bytes);
    VtIndex *loaded;
    CHECK_OK(vt_index_load(&loaded, bytes, size, &error));
    free(bytes);
    return loaded;
}

/* Returns the index as format 1 would have saved it, with a shorter header and no time shifts. */
static VtIndex *in_format_1(const VtIndex *index) {
    enum { VERSION_OFFSET = 4, HEADER_OFFSET = 8 };
    size_t size = vt_index_saved_size(index);
    uint8_t *bytes = malloc(size);
    CHECK(bytes);
    vt_index_save(index, bytes);
    uint64_t checksum;
    size_t lists = HEADER_OFFSET + sizeof(VtIndexHeader),
           short_end = HEADER_OFFSET + offsetof(VtIndexHeader, start_seconds);
    size_t list_bytes = size - lists - index->time_shift_count * sizeof(VtTimeShift) - sizeof checksum;
    bytes[VERSION_OFFSET] = 1;
    memmove(bytes + short_end, bytes + lists, list_bytes);
    checksum = vt_hash(0, bytes, short_end + list_bytes);
    memcpy(bytes + short_end + list_bytes, &checksum, sizeof checksum);
    VtIndex *loaded;
    CHECK_OK(vt_index_load(&loaded, bytes, short_end + list_bytes + sizeof checksum, &error));
    free(bytes);
    return loaded;
}

/* Upgrading must not make the shifts unknown for a file whose times were never reset. */
static void check_upgrade(const char *path, const VtIndex *fresh) {
    VtDecoderOptions options = vt_decoder_defaults();
    options.index = in_format_1(fresh);
    VtDecoder *decoder;
    CHECK_OK(open_path(&decoder, path, &options, &error));
    CHECK(fresh->time_shift_count > 0 || vt_decoder_index(decoder)->time_shift_count == 0);
    vt_decoder_free(decoder);
    vt_index_release(options.index);
}

/* Returns false for a file that is refused when it is opened. */
static bool check_clip(const char *path) {
    VtDecoderOptions options = vt_decoder_defaults();
    options.threads = 1;
    VtDecoder *decoder;
    VtError failure;
    if (open_path(&decoder, path, &options, &failure) != VT_OK) {
        CHECK((failure.status == VT_ERROR_OPEN || failure.status == VT_ERROR_NO_VIDEO) &&
              (strstr(path, "/damaged/") || strstr(path, ".md")));
        return false;
    }
    uint64_t *expected = read_sequentially(decoder);
    for (int32_t frame = 0; frame < vt_index_frame_count(vt_decoder_index(decoder)); frame++)
        CHECK(expected[frame] || strstr(path, "/damaged/"));
    check_upgrade(path, vt_decoder_index(decoder));
    options.index = reloaded(vt_decoder_index(decoder));
    options.on_error = VT_ON_ERROR_NEAREST;
    vt_decoder_free(decoder);
    for (options.threads = 1; options.threads <= 4; options.threads += 3) {
        CHECK_OK(open_path(&decoder, path, &options, &error));
        for (int i = 0; i < RANDOM_READS; i++)
            CHECK_OK(check_random_read(decoder, expected, NULL, &error));
        vt_decoder_free(decoder);
    }
    vt_index_release(options.index);
    free(expected);
    return true;
}

/* Fills `data` with a whole file, and returns its size. */
static size_t read_file(const char *path, uint8_t *data, size_t capacity) {
    FILE *file = fopen(path, "rb");
    CHECK(file);
    size_t size = fread(data, 1, capacity, file);
    CHECK(size > 0 && size < capacity && fclose(file) == 0);
    return size;
}

/* Three copies of a two-second recording are joined, so the timestamps are reset twice. */
static void check_time_shifts(void) {
    enum { COPIES = 3, FRAMES = 60, SECONDS = 2 };
    static uint8_t joined[1 << 20];
    size_t size = 0;
    for (int i = 0; i < COPIES; i++)
        size += read_file("tests/clips/odd/plain.ts", joined + size, sizeof joined - size);
    VtSource *source;
    VtDecoder *decoder;
    VtDecoderOptions options = vt_decoder_defaults();
    CHECK_OK(vt_source_from_memory(&source, joined, (int64_t)size, &error));
    CHECK_OK(vt_decoder_open(&decoder, source, &options, NULL, &error));
    VtIndex *index = reloaded(vt_decoder_index(decoder));
    const double *pts = vt_index_container_times(index).pts_seconds;
    CHECK(vt_index_frame_count(index) == COPIES * FRAMES);
    for (int32_t frame = 0; frame < COPIES * FRAMES; frame++) {
        int copy = frame / FRAMES;
        double shift = vt_index_time_shift_seconds(index, frame);
        CHECK(fabs(shift - copy * SECONDS) < 1e-9 && fabs(pts[frame] - shift - pts[frame % FRAMES]) < 1e-9);
    }
    options.index = in_format_1(index);
    vt_index_release(index);
    vt_decoder_free(decoder);

    /* Format 1 must not claim that nothing was shifted, even after it is upgraded and saved again. */
    CHECK_OK(vt_source_from_memory(&source, joined, (int64_t)size, &error));
    CHECK_OK(vt_decoder_open(&decoder, source, &options, NULL, &error));
    index = reloaded(vt_decoder_index(decoder));
    CHECK(isnan(vt_index_time_shift_seconds(index, FRAMES)));
    vt_index_release(index);
    vt_index_release(options.index);
    vt_decoder_free(decoder);
}

int main(void) {
    glob_t paths;
    CHECK(glob("tests/clips/{odd,cases,damaged}/*", GLOB_BRACE, NULL, &paths) == 0);
    size_t opened = 0;
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        begin_case((int)i);
        opened += check_clip(paths.gl_pathv[i]);
    }
    check_time_shifts();

    printf("clips: %zu of %zu files open, and read the same in any order\n", opened, paths.gl_pathc);
    globfree(&paths);
    return 0;
}
