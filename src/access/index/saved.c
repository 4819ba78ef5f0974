/* A saved index, format 2. All little-endian:
 *
 *   "VTIX", the format's version (4 bytes), a VtIndexHeader, the lists in the order of `lists_of`, and
 *   vt_hash(0, ...) of all that (8 bytes).
 *
 * The header gives the length of each list but the last. That one holds the time shifts, is empty for most
 * files, and fills the bytes that remain.
 *
 * Format 1 differs only in that its header ends sooner, and that it has no time shifts.
 *
 * Every release reads every earlier format. Changing one of these structs needs a new version, a reader for
 * the old one, and a fixture in tests/fixtures. */
#include "access/index/saved.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/util.h"

_Static_assert(sizeof(VtIndexHeader) == 144 && sizeof(VtPacket) == 24 && sizeof(VtFrame) == 12 &&
                   sizeof(VtKeyframe) == 16 && sizeof(VtSideData) == 16 && sizeof(VtTimeShift) == 16,
               "format 2 saves these structs in their memory layout");

enum { LIST_COUNT = 8, PREFIX_SIZE = 8, CHECKSUM_SIZE = 8, FORMAT_1_HEADER_SIZE = 80 };
enum { MAX_DIMENSION = 1 << 16, PAYLOAD_OFFSET_LIMIT = 1024 };
static const uint8_t magic[4] = {'V', 'T', 'I', 'X'};
static const uint32_t format_version = 2;

typedef struct Lists {
    void *data[LIST_COUNT];
    size_t size[LIST_COUNT];
} Lists;

static Lists lists_of(const VtIndex *index) {
    const VtIndexHeader *header = &index->header;
    size_t frames = (uint32_t)header->frame_count;
    return (Lists){
        {index->packets, index->frames, index->pts_seconds, index->duration_seconds, index->keyframes,
         index->side_data, index->side_data_bytes, index->time_shifts},
        {(uint32_t)header->packet_count * sizeof(VtPacket), frames * sizeof(VtFrame), frames * sizeof(double),
         frames * sizeof(double), (uint32_t)header->keyframe_count * sizeof(VtKeyframe),
         (uint32_t)header->side_data_count * sizeof(VtSideData), (uint32_t)header->side_data_size,
         index->time_shift_count * sizeof(VtTimeShift)},
    };
}

size_t vt_index_saved_size(const VtIndex *index) {
    Lists lists = lists_of(index);
    size_t size = PREFIX_SIZE + sizeof index->header + CHECKSUM_SIZE;
    for (int i = 0; i < LIST_COUNT; i++)
        size += lists.size[i];
    return size;
}

static uint8_t *put(uint8_t *at, const void *data, size_t size) {
    if (size)
        memcpy(at, data, size);
    return at + size;
}

void vt_index_save(const VtIndex *index, uint8_t *data) {
    Lists lists = lists_of(index);
    uint8_t *at = put(data, magic, sizeof magic);
    at = put(at, &format_version, sizeof format_version);
    at = put(at, &index->header, sizeof index->header);
    for (int i = 0; i < LIST_COUNT; i++)
        at = put(at, lists.data[i], lists.size[i]);
    uint64_t checksum = vt_hash(0, data, (size_t)(at - data));
    put(at, &checksum, sizeof checksum);
}

static bool within(int64_t value, int64_t low, int64_t end) { return value >= low && value < end; }

static bool header_is_valid(const VtIndexHeader *header) {
    return within(header->method, 0, VT_METHOD_COUNTED + 1) && header->stream_index >= 0 &&
           within(header->width, 1, MAX_DIMENSION + 1) && within(header->height, 1, MAX_DIMENSION + 1) &&
           within(header->payload_offset, -1, PAYLOAD_OFFSET_LIMIT) &&
           within(header->reorder_depth, 0, VT_MAX_REORDER_DEPTH + 1) &&
           within(header->packet_count, 1, INT32_MAX / 2 + 1) &&
           within(header->frame_count, 1, INT32_MAX / 2 + 1) &&
           within(header->parameter_set_packet, -1, header->packet_count) && header->keyframe_count > 0 &&
           header->side_data_count >= 0 && header->side_data_size >= 0 &&
           (header->time_base_den == 0 || (header->time_base_den > 0 && header->time_base_num > 0));
}

static bool frames_are_valid(const VtIndex *index) {
    const VtIndexHeader *header = &index->header;
    bool counted = header->method == VT_METHOD_COUNTED;
    for (int32_t p = 0; p < header->packet_count; p++) {
        const VtPacket *packet = &index->packets[p];
        if (!within(packet->position, -1, INT64_MAX / 2) || !within(packet->size, 1, INT32_MAX / 2) ||
            !within(packet->frame, -1, header->frame_count) ||
            (packet->frame >= 0 && index->frames[packet->frame].packet != p))
            return false;
    }
    for (int32_t f = 0; f < header->frame_count; f++) {
        const VtFrame *frame = &index->frames[f];
        if (!within(frame->packet, 0, header->packet_count) ||
            (!counted && frame->flags != (index->packets[frame->packet].frame == f ? 0 : VT_FRAME_LOST)) ||
            !isfinite(index->pts_seconds[f]) ||
            (f > 0 && index->pts_seconds[f] <= index->pts_seconds[f - 1]) ||
            !isfinite(index->duration_seconds[f]) || index->duration_seconds[f] <= 0)
            return false;
    }
    return isfinite(header->end_seconds - header->start_seconds) &&
           header->start_seconds <= index->pts_seconds[0] &&
           header->end_seconds > index->pts_seconds[header->frame_count - 1];
}

static bool keyframes_and_side_data_are_valid(const VtIndex *index) {
    const VtIndexHeader *header = &index->header;
    VtKeyframe before = {-1, -1, 0};
    for (int32_t k = 0; k < header->keyframe_count; before = index->keyframes[k++])
        if (!within(index->keyframes[k].packet, before.packet + 1, header->packet_count) ||
            !within(index->keyframes[k].first_frame, before.first_frame + 1, k ? header->frame_count : 1))
            return false;
    for (int32_t s = 0; s < header->side_data_count; s++) {
        const VtSideData *side = &index->side_data[s];
        if (!within(side->packet, s ? side[-1].packet : 0, header->packet_count) ||
            !within(side->kind, 0, VT_SIDE_DATA_KIND_COUNT) || side->offset < 0 ||
            !within(side->size, 1, (int64_t)header->side_data_size - side->offset + 1))
            return false;
    }
    return true;
}

static bool time_shifts_are_valid(const VtIndex *index) {
    for (size_t i = 0; i < index->time_shift_count; i++) {
        const VtTimeShift *shift = &index->time_shifts[i];
        if (!within(shift->first_frame, i ? shift[-1].first_frame + 1 : 0, index->header.frame_count) ||
            isinf(shift->seconds))
            return false;
    }
    return true;
}

/* Gives the index its own copies of the lists, at the sizes that its header states. */
static VtStatus copy_lists(VtIndex *index, Lists lists, VtError *error) {
    bool allocated = true;
    for (int i = 0; i < LIST_COUNT; i++) {
        void *copy = malloc(VT_MAX(lists.size[i], 1));
        if (copy)
            put(copy, lists.data[i], lists.size[i]);
        lists.data[i] = copy;
        allocated = allocated && copy;
    }
    index->packets = lists.data[0];
    index->frames = lists.data[1];
    index->pts_seconds = lists.data[2];
    index->duration_seconds = lists.data[3];
    index->keyframes = lists.data[4];
    index->side_data = lists.data[5];
    index->side_data_bytes = lists.data[6];
    index->time_shifts = lists.data[7];
    index->time_shift_capacity = index->time_shift_count;
    return allocated ? VT_OK : vt_fail_memory(error);
}

/* Hands the index over if all went well, and frees it otherwise. */
static VtStatus finish(VtIndex **result, VtIndex *index, VtStatus status, VtError *error) {
    if (status == VT_OK)
        status = vt_index_count_from_start(index, error);
    *result = status == VT_OK ? index : NULL;
    if (status != VT_OK)
        vt_index_release(index);
    return status;
}

VtStatus vt_index_copy(VtIndex **result, const VtIndex *original, VtError *error) {
    VtIndex *index = *result = vt_index_new();
    if (!index)
        return vt_fail_memory(error);
    index->header = original->header;
    index->time_shift_count = original->time_shift_count;
    return finish(result, index, copy_lists(index, lists_of(original), error), error);
}

static VtStatus load_parts(VtIndex *index, const uint8_t *data, size_t size, size_t header_size,
                           VtError *error) {
    const uint8_t *at = data + PREFIX_SIZE;
    memcpy(&index->header, at, header_size);
    at += header_size;
    size_t size_without_shifts = vt_index_saved_size(index) - sizeof index->header + header_size;
    if (index->header.time_base_den != 0 && size > size_without_shifts)
        index->time_shift_count = (size - size_without_shifts) / sizeof(VtTimeShift);
    if (!header_is_valid(&index->header) ||
        size_without_shifts + index->time_shift_count * sizeof(VtTimeShift) != size)
        return vt_fail(error, VT_ERROR_INDEX, "the saved index is corrupt: its header is impossible");
    Lists lists = lists_of(index);
    for (int i = 0; i < LIST_COUNT; at += lists.size[i++])
        lists.data[i] = (void *)at;
    VT_TRY(copy_lists(index, lists, error));
    if (header_size == FORMAT_1_HEADER_SIZE)
        index->header.start_seconds = index->pts_seconds[0];
    if (!frames_are_valid(index) || !keyframes_and_side_data_are_valid(index) ||
        !time_shifts_are_valid(index))
        return vt_fail(error, VT_ERROR_INDEX, "the saved index is corrupt: its lists contradict each other");
    return VT_OK;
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
    size_t header_size = version == 1 ? FORMAT_1_HEADER_SIZE : sizeof(VtIndexHeader);
    uint64_t checksum =
        size >= PREFIX_SIZE + header_size + CHECKSUM_SIZE ? vt_hash(0, data, size - CHECKSUM_SIZE) : 0;
    if (!checksum || memcmp(&checksum, data + size - CHECKSUM_SIZE, CHECKSUM_SIZE) != 0)
        return vt_fail(error, VT_ERROR_INDEX,
                       "the saved index is corrupt or cut short: its checksum is wrong");
    VtIndex *index = vt_index_new();
    if (!index)
        return vt_fail_memory(error);
    return finish(result, index, load_parts(index, data, size, header_size, error), error);
}
