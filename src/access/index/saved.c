/* A saved index. All of it is little-endian. It begins with "VTIX", the format's version (4 bytes) and a
 * VtIndexHeader, and ends with vt_hash(0, ...) of all that came before (8 bytes). Between those lie:
 *
 * Format 3: a Summary, the side data, its bytes, the time shifts, the saved stream, a uint32_t for each page
 * that says where it ends, and the pages of each VtList. See the note "Pages".
 *
 * Format 2: the lists in the order of `take_flat_lists`. The header gives the length of each but the last.
 * That one holds the time shifts, is empty for most files, and fills the bytes that remain.
 *
 * Format 1 differs from that only in that its header ends sooner, and that it has no time shifts.
 *
 * Every release reads every earlier format. Changing one of these structs needs a new version, a reader for
 * the old one, and a fixture in tests/fixtures. */
#include "access/index/saved.h"

#include <math.h>
#include <string.h>

#include "access/index/pages.h"
#include "access/index/validity.h"
#include "base/hash.h"
#include "base/util.h"

/* What could otherwise be learned only by unpacking every page, and the sizes that the header lacks. */
typedef struct Summary {
    VtSpacing spacing;
    double end_from_start;
    uint32_t all_packet_flags, time_shift_count, saved_stream_size, reserved;
} Summary;

_Static_assert(sizeof(VtIndexHeader) == 144 && sizeof(Summary) == 72 && sizeof(VtPacket) == 24 &&
                   sizeof(VtFrame) == 12 && sizeof(VtKeyframe) == 16 && sizeof(VtSideData) == 16 &&
                   sizeof(VtTimeShift) == 16,
               "these structs are saved in their memory layout");

enum { PREFIX_SIZE = 8, CHECKSUM_SIZE = 8, FORMAT_1_HEADER_SIZE = 80 };
static const uint8_t magic[4] = {'V', 'T', 'I', 'X'};
static const uint32_t format_version = 3;

/* ---- Saving ---- */

/* After a failure to allocate, nothing more is written. */
typedef struct Writer {
    uint8_t *data;
    size_t size, capacity;
    bool has_failed;
} Writer;

static bool make_room(Writer *writer, size_t size) {
    uint8_t *data = vt_array_reserve(writer->data, &writer->capacity, writer->size + size, 1);
    writer->data = data ? data : writer->data;
    writer->has_failed |= !data;
    return !writer->has_failed;
}

static void put(Writer *writer, const void *data, size_t size) {
    if (size > 0 && make_room(writer, size)) {
        memcpy(writer->data + writer->size, data, size);
        writer->size += size;
    }
}

static void put_pages(Writer *writer, const VtIndex *index) {
    size_t next_end = writer->size;
    size_t start = next_end + (size_t)vt_pages_before(&index->header, VT_LIST_COUNT) * sizeof(uint32_t);
    if (make_room(writer, start - writer->size))
        writer->size = start;
    for (int list = 0; list < VT_LIST_COUNT; list++) {
        int32_t count = vt_pages_before(&index->header, (VtList)(list + 1)) -
                        vt_pages_before(&index->header, (VtList)list);
        for (int32_t page = 0; page < count && make_room(writer, VT_MAX_PACKED_PAGE_BYTES); page++) {
            writer->size += vt_page_pack(index, (VtList)list, page, writer->data + writer->size);
            writer->has_failed = writer->size - start > UINT32_MAX;
            uint32_t end = (uint32_t)(writer->size - start);
            memcpy(writer->data + next_end, &end, sizeof end);
            next_end += sizeof end;
        }
    }
}

static void put_index(Writer *writer, const VtIndex *index, VtSpacing spacing) {
    Summary summary = {.spacing = spacing,
                       .end_from_start = index->end_from_start,
                       .all_packet_flags = index->all_packet_flags,
                       .time_shift_count = (uint32_t)index->time_shift_count,
                       .saved_stream_size = index->saved_stream_size};
    put(writer, magic, sizeof magic);
    put(writer, &format_version, sizeof format_version);
    put(writer, &index->header, sizeof index->header);
    put(writer, &summary, sizeof summary);
    put(writer, index->side_data, (size_t)index->header.side_data_count * sizeof(VtSideData));
    put(writer, index->side_data_bytes, (size_t)index->header.side_data_size);
    put(writer, index->time_shifts, index->time_shift_count * sizeof(VtTimeShift));
    put(writer, index->saved_stream, index->saved_stream_size);
    put_pages(writer, index);
    uint64_t checksum = vt_hash(0, writer->data, writer->size);
    put(writer, &checksum, sizeof checksum);
}

VtStatus vt_index_save(const VtIndex *index, uint8_t **data, size_t *size, VtError *error) {
    Writer writer = {0};
    VtSpacing spacing;
    VT_TRY(vt_index_spacing(index, &spacing, error));
    if (index->pages)
        put(&writer, index->pages->saved, index->pages->saved_size);
    else
        put_index(&writer, index, spacing);
    if (writer.has_failed) {
        free(writer.data);
        return vt_fail_memory(error);
    }
    *data = writer.data;
    *size = writer.size;
    return VT_OK;
}

/* ---- Loading ---- */

static void *copy_of(const void *data, size_t size, bool *lacks_memory) {
    void *copy = malloc(VT_MAX(size, 1));
    if (copy && size > 0)
        memcpy(copy, data, size);
    *lacks_memory |= !copy;
    return copy;
}

/* It covers the bytes before the checksum. */
typedef struct Reader {
    const uint8_t *at;
    size_t left;
    bool is_short, lacks_memory;
} Reader;

/* Returns the next bytes, or NULL if there are too few. */
static const uint8_t *skip(Reader *reader, size_t size) {
    reader->is_short |= size > reader->left;
    if (reader->is_short)
        return NULL;
    reader->left -= size;
    reader->at += size;
    return reader->at - size;
}

static void take(Reader *reader, void *into, size_t size) {
    const uint8_t *bytes = skip(reader, size);
    if (bytes)
        memcpy(into, bytes, size);
}

static void *take_list(Reader *reader, size_t count, size_t entry_size) {
    const uint8_t *bytes = skip(reader, count * entry_size);
    return bytes ? copy_of(bytes, count * entry_size, &reader->lacks_memory) : NULL;
}

static void take_side_data(Reader *reader, VtIndex *index) {
    index->side_data = take_list(reader, (size_t)index->header.side_data_count, sizeof(VtSideData));
    index->side_data_bytes = take_list(reader, (size_t)index->header.side_data_size, 1);
}

static void take_time_shifts(Reader *reader, VtIndex *index, size_t count) {
    index->time_shifts = take_list(reader, count, sizeof(VtTimeShift));
    index->time_shift_count = index->time_shift_capacity = count;
}

static VtStatus fail_header(VtError *error) {
    return vt_fail(error, VT_ERROR_INDEX, "the saved index is corrupt: its header is impossible");
}

static VtStatus fail_lists(VtError *error) {
    return vt_fail(error, VT_ERROR_INDEX, "the saved index is corrupt: its lists contradict each other");
}

static VtStatus check_taken(const Reader *reader, const VtIndex *index, VtError *error) {
    if (reader->is_short || reader->left > 0)
        return fail_header(error);
    if (reader->lacks_memory)
        return vt_fail_memory(error);
    return vt_index_short_lists_are_valid(index) ? VT_OK : fail_lists(error);
}

static VtStatus take_flat_lists(Reader *reader, VtIndex *index, uint32_t version, VtError *error) {
    VtIndexHeader *header = &index->header;
    index->packets = take_list(reader, (size_t)header->packet_count, sizeof(VtPacket));
    index->frames = take_list(reader, (size_t)header->frame_count, sizeof(VtFrame));
    index->pts_seconds = take_list(reader, (size_t)header->frame_count, sizeof(double));
    index->duration_seconds = take_list(reader, (size_t)header->frame_count, sizeof(double));
    index->keyframes = take_list(reader, (size_t)header->keyframe_count, sizeof(VtKeyframe));
    take_side_data(reader, index);
    take_time_shifts(reader, index, header->time_base_den ? reader->left / sizeof(VtTimeShift) : 0);
    VT_TRY(check_taken(reader, index, error));
    if (version == 1)
        header->start_seconds = index->pts_seconds[0];
    VT_TRY(vt_index_verify(index, error));
    return vt_index_derive(index, error);
}

static bool is_possible(const Summary *summary) {
    const VtSpacing *spacing = &summary->spacing;
    return spacing->first_seconds >= 0 && spacing->first_seconds <= spacing->last_seconds &&
           spacing->last_seconds < summary->end_from_start && spacing->usual_duration > 0 &&
           isfinite(summary->end_from_start + spacing->last_duration + spacing->usual_duration +
                    spacing->duration_range + spacing->unevenness);
}

/* `data` is the whole saved index. */
static VtStatus take_pages(Reader *reader, VtIndex *index, const uint8_t *data, size_t size, VtError *error) {
    Summary summary = {0};
    take(reader, &summary, sizeof summary);
    take_side_data(reader, index);
    take_time_shifts(reader, index, summary.time_shift_count);
    index->saved_stream = take_list(reader, summary.saved_stream_size, 1);
    index->saved_stream_size = summary.saved_stream_size;
    index->end_from_start = summary.end_from_start;
    index->all_packet_flags = summary.all_packet_flags;
    const uint8_t *ends =
        skip(reader, (size_t)vt_pages_before(&index->header, VT_LIST_COUNT) * sizeof(uint32_t));
    size_t packed_size = reader->left;
    const uint8_t *packed = skip(reader, packed_size);
    VT_TRY(check_taken(reader, index, error));
    if (!is_possible(&summary))
        return fail_header(error);
    VtPages *pages = index->pages = calloc(1, sizeof *pages);
    uint8_t *saved = pages ? copy_of(data, size, &reader->lacks_memory) : NULL;
    if (!saved)
        return vt_fail_memory(error);
    *pages = (VtPages){.saved = saved,
                       .saved_size = size,
                       .page_ends = saved + (ends - data),
                       .packed = saved + (packed - data),
                       .packed_size = packed_size,
                       .spacing = summary.spacing};
    return vt_pages_prepare(index, error);
}

static VtStatus take_index(VtIndex *index, const uint8_t *data, size_t size, uint32_t version,
                           VtError *error) {
    Reader reader = {.at = data + PREFIX_SIZE, .left = size - PREFIX_SIZE - CHECKSUM_SIZE};
    take(&reader, &index->header, version == 1 ? FORMAT_1_HEADER_SIZE : sizeof index->header);
    if (!vt_index_header_is_valid(&index->header))
        return fail_header(error);
    return version == format_version ? take_pages(&reader, index, data, size, error)
                                     : take_flat_lists(&reader, index, version, error);
}

/* Hands the index over if all went well, and frees it otherwise. */
static VtStatus finish(VtIndex **result, VtIndex *index, VtStatus status) {
    *result = status == VT_OK ? index : NULL;
    if (status != VT_OK)
        vt_index_release(index);
    return status;
}

VtStatus vt_index_load(VtIndex **result, const uint8_t *data, size_t size, VtError *error) {
    *result = NULL;
    if (size < PREFIX_SIZE || memcmp(data, magic, sizeof magic) != 0)
        return vt_fail(error, VT_ERROR_INDEX, "these bytes are not a saved index");
    uint32_t version;
    memcpy(&version, data + sizeof magic, sizeof version);
    if (version < 1 || version > format_version)
        return vt_fail(error, VT_ERROR_INDEX,
                       "the saved index has format version %u, and this vidtensor reads up to %u; upgrade it",
                       version, format_version);
    uint64_t checksum = size >= PREFIX_SIZE + CHECKSUM_SIZE ? vt_hash(0, data, size - CHECKSUM_SIZE) : 0;
    if (!checksum || memcmp(&checksum, data + size - CHECKSUM_SIZE, CHECKSUM_SIZE) != 0)
        return vt_fail(error, VT_ERROR_INDEX,
                       "the saved index is corrupt or cut short: its checksum is wrong");
    VtIndex *index = vt_index_new();
    return index ? finish(result, index, take_index(index, data, size, version, error))
                 : vt_fail_memory(error);
}

VtStatus vt_index_verify(const VtIndex *index, VtError *error) {
    const VtIndexHeader *header = &index->header;
    vt_index_use(index, VT_LIST_PACKETS, 0, header->packet_count);
    vt_index_use(index, VT_LIST_KEYFRAMES, 0, header->keyframe_count);
    static const VtList by_frame[] = {VT_LIST_FRAMES, VT_LIST_PTS, VT_LIST_PTS_FROM_START, VT_LIST_DURATIONS};
    for (size_t i = 0; i < VT_COUNT_OF(by_frame); i++)
        vt_index_use(index, by_frame[i], 0, header->frame_count);
    VT_TRY(vt_index_check_pages(index, error));
    return vt_index_long_lists_are_valid(index) ? VT_OK : fail_lists(error);
}

VtStatus vt_index_copy(VtIndex **result, const VtIndex *original, VtError *error) {
    *result = NULL;
    VT_TRY(vt_index_verify(original, error));
    VtIndex *index = vt_index_new();
    if (!index)
        return vt_fail_memory(error);
    const VtIndexHeader *header = &original->header;
    size_t frames = (size_t)header->frame_count;
    bool lacks_memory = false;
    index->header = *header;
    index->packets =
        copy_of(original->packets, (size_t)header->packet_count * sizeof(VtPacket), &lacks_memory);
    index->frames = copy_of(original->frames, frames * sizeof(VtFrame), &lacks_memory);
    index->pts_seconds = copy_of(original->pts_seconds, frames * sizeof(double), &lacks_memory);
    index->duration_seconds = copy_of(original->duration_seconds, frames * sizeof(double), &lacks_memory);
    index->keyframes =
        copy_of(original->keyframes, (size_t)header->keyframe_count * sizeof(VtKeyframe), &lacks_memory);
    index->side_data =
        copy_of(original->side_data, (size_t)header->side_data_count * sizeof(VtSideData), &lacks_memory);
    index->side_data_bytes =
        copy_of(original->side_data_bytes, (size_t)header->side_data_size, &lacks_memory);
    index->time_shifts =
        copy_of(original->time_shifts, original->time_shift_count * sizeof(VtTimeShift), &lacks_memory);
    index->time_shift_count = index->time_shift_capacity = original->time_shift_count;
    return finish(result, index, lacks_memory ? vt_fail_memory(error) : vt_index_derive(index, error));
}
