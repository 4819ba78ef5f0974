#include "access/index/pages.h"

#include <math.h>
#include <string.h>

#include "base/sync.h"
#include "base/util.h"

enum { MAX_FIELDS = 5, VALUE_BITS = 7, HAS_MORE = 0x80, WORD_BITS = 64 };

/* A value is expected to be 0, to repeat the one before it, or to repeat the step that led to that one. */
typedef enum Prediction { ZERO, SAME_VALUE, SAME_STEP } Prediction;

/* A time takes two fields: its nearest number of ticks, and how far its bits are from those of that many
 * ticks. */
typedef enum Kind { INTEGER, TICKS, REST_OF_TIME } Kind;

typedef struct Field {
    size_t offset, size;
    Prediction prediction;
    Kind kind;
} Field;

typedef struct Layout {
    size_t entry_size;
    Field fields[MAX_FIELDS + 1]; /* The last has a size of 0. */
} Layout;

#define TIME(prediction)                                                                                     \
    {                                                                                                        \
        sizeof(double), {                                                                                    \
            {0, sizeof(double), prediction, TICKS}, { 0, sizeof(double), ZERO, REST_OF_TIME }                \
        }                                                                                                    \
    }
#define FIELD(type, name, prediction) {offsetof(type, name), sizeof(((type *)NULL)->name), prediction}

static const Layout layouts[VT_LIST_COUNT] = {
    [VT_LIST_PACKETS] = {sizeof(VtPacket),
                         {FIELD(VtPacket, position, SAME_VALUE), FIELD(VtPacket, size, ZERO),
                          FIELD(VtPacket, hash, ZERO), FIELD(VtPacket, frame, SAME_STEP),
                          FIELD(VtPacket, flags, SAME_VALUE)}},
    [VT_LIST_FRAMES] = {sizeof(VtFrame),
                        {FIELD(VtFrame, packet, SAME_STEP), FIELD(VtFrame, hash, ZERO),
                         FIELD(VtFrame, flags, SAME_VALUE)}},
    [VT_LIST_KEYFRAMES] = {sizeof(VtKeyframe),
                           {FIELD(VtKeyframe, packet, SAME_STEP), FIELD(VtKeyframe, first_frame, SAME_STEP),
                            FIELD(VtKeyframe, timestamp, SAME_STEP)}},
    [VT_LIST_PTS] = TIME(SAME_STEP),
    [VT_LIST_PTS_FROM_START] = TIME(SAME_STEP),
    [VT_LIST_DURATIONS] = TIME(SAME_VALUE),
};

/* ---- Lists ---- */

static int32_t length_of(const VtIndexHeader *header, VtList list) {
    return list == VT_LIST_PACKETS     ? header->packet_count
           : list == VT_LIST_KEYFRAMES ? header->keyframe_count
                                       : header->frame_count;
}

static uint8_t *entry_at(const VtIndex *index, VtList list, int32_t number) {
    void *lists[VT_LIST_COUNT] = {index->packets,     index->frames,         index->keyframes,
                                  index->pts_seconds, index->pts_from_start, index->duration_seconds};
    return (uint8_t *)lists[list] + (size_t)number * layouts[list].entry_size;
}

static int32_t entries_in_page(const VtIndexHeader *header, VtList list, int32_t page) {
    return VT_MIN(length_of(header, list) - page * VT_PAGE_ENTRIES, VT_PAGE_ENTRIES);
}

int32_t vt_pages_before(const VtIndexHeader *header, VtList list) {
    int32_t pages = 0;
    for (int earlier = 0; earlier < (int)list; earlier++)
        pages += (length_of(header, (VtList)earlier) + VT_PAGE_ENTRIES - 1) / VT_PAGE_ENTRIES;
    return pages;
}

static bool within(int64_t value, int64_t low, int64_t end) { return value >= low && value < end; }

static bool is_in_range(const VtIndex *index, VtList list, int32_t n) {
    const VtIndexHeader *header = &index->header;
    switch (list) {
    case VT_LIST_PACKETS:
        return within(index->packets[n].position, -1, INT64_MAX / 2) &&
               within(index->packets[n].size, 1, INT32_MAX / 2) &&
               within(index->packets[n].frame, -1, header->frame_count);
    case VT_LIST_FRAMES: return within(index->frames[n].packet, 0, header->packet_count);
    case VT_LIST_KEYFRAMES:
        return within(index->keyframes[n].packet, 0, header->packet_count) &&
               within(index->keyframes[n].first_frame, 0, header->frame_count);
    case VT_LIST_PTS: return isfinite(index->pts_seconds[n]);
    case VT_LIST_PTS_FROM_START: return isfinite(index->pts_from_start[n]);
    default: return isfinite(index->duration_seconds[n]) && index->duration_seconds[n] > 0;
    }
}

bool vt_entries_are_in_range(const VtIndex *index, VtList list, int32_t first, int32_t end) {
    for (int32_t n = first; n < end; n++)
        if (!is_in_range(index, list, n))
            return false;
    return true;
}

/* ---- Packing ---- */

typedef struct Predictor {
    Prediction prediction;
    uint64_t value, step;
} Predictor;

static void learn(Predictor *predictor, uint64_t value) {
    predictor->step = predictor->prediction == SAME_STEP ? value - predictor->value : 0;
    predictor->value = predictor->prediction == ZERO ? 0 : value;
}

static uint64_t nearest_ticks(const VtIndexHeader *header, const uint8_t *time) {
    const double most_ticks = 0x1p52;
    double seconds;
    memcpy(&seconds, time, sizeof seconds);
    double ticks = header->time_base_den ? seconds * header->time_base_den / header->time_base_num : 0;
    return fabs(ticks) < most_ticks ? (uint64_t)(int64_t)(ticks + (ticks < 0 ? -0.5 : 0.5)) : 0;
}

/* Returns the bits of that time in seconds. */
static uint64_t time_of_ticks(const VtIndexHeader *header, uint64_t ticks) {
    double seconds =
        header->time_base_den ? (double)(int64_t)ticks * header->time_base_num / header->time_base_den : 0;
    uint64_t bits;
    memcpy(&bits, &seconds, sizeof bits);
    return bits;
}

static uint64_t load_value(const VtIndexHeader *header, const Field *field, const uint8_t *at) {
    int32_t narrow;
    uint64_t wide;
    if (field->size == sizeof narrow) {
        memcpy(&narrow, at, sizeof narrow);
        return (uint64_t)(int64_t)narrow;
    }
    memcpy(&wide, at, sizeof wide);
    if (field->kind == INTEGER)
        return wide;
    uint64_t ticks = nearest_ticks(header, at);
    return field->kind == TICKS ? ticks : wide - time_of_ticks(header, ticks);
}

static uint8_t *put_number(uint8_t *at, uint64_t number) {
    for (; number >= HAS_MORE; number >>= VALUE_BITS)
        *at++ = (uint8_t)(number | HAS_MORE);
    *at++ = (uint8_t)number;
    return at;
}

size_t vt_page_pack(const VtIndex *index, VtList list, int32_t page, uint8_t *packed) {
    const Layout *layout = &layouts[list];
    const uint8_t *entries = entry_at(index, list, page * VT_PAGE_ENTRIES);
    size_t count = (size_t)entries_in_page(&index->header, list, page);
    uint8_t *at = packed;
    for (const Field *field = layout->fields; field->size; field++) {
        Predictor predictor = {.prediction = field->prediction};
        uint64_t zeros = 0;
        for (size_t i = 0; i < count; i++) {
            uint64_t value =
                load_value(&index->header, field, entries + i * layout->entry_size + field->offset);
            uint64_t difference = value - predictor.value - predictor.step;
            learn(&predictor, value);
            zeros += difference == 0;
            if (zeros > 0 && (difference != 0 || i + 1 == count))
                at = put_number(put_number(at, 0), zeros - 1);
            if (difference != 0) {
                at = put_number(at, difference << 1 ^ -(difference >> (WORD_BITS - 1)));
                zeros = 0;
            }
        }
    }
    return (size_t)(at - packed);
}

/* ---- Unpacking ---- */

/* Bytes from the end on read as 0. */
typedef struct Cursor {
    const uint8_t *data;
    size_t at, end;
} Cursor;

static uint64_t take_number(Cursor *cursor) {
    uint64_t number = 0, byte = HAS_MORE;
    for (int shift = 0; byte & HAS_MORE && shift < WORD_BITS; shift += VALUE_BITS, cursor->at++) {
        byte = cursor->at < cursor->end ? cursor->data[cursor->at] : 0;
        number |= (byte & ~(uint64_t)HAS_MORE) << shift;
    }
    return number;
}

static void store_value(const VtIndexHeader *header, const Field *field, uint8_t *at, uint64_t value) {
    uint32_t narrow = (uint32_t)value;
    if (field->size == sizeof narrow) {
        memcpy(at, &narrow, sizeof narrow);
        return;
    }
    uint64_t wide = field->kind == TICKS ? time_of_ticks(header, value) : value;
    if (field->kind == REST_OF_TIME) {
        memcpy(&wide, at, sizeof wide);
        wide += value;
    }
    memcpy(at, &wide, sizeof wide);
}

/* Returns false if the bytes are not exactly those of `count` entries. */
static bool unpack_entries(const VtIndexHeader *header, uint8_t *entries, size_t count, const Layout *layout,
                           Cursor cursor) {
    for (const Field *field = layout->fields; field->size; field++) {
        Predictor predictor = {.prediction = field->prediction};
        uint64_t zeros = 0;
        for (size_t i = 0; i < count; i++) {
            uint64_t number = zeros > 0 ? 0 : take_number(&cursor);
            if (number == 0)
                zeros = zeros > 0 ? zeros - 1 : take_number(&cursor);
            uint64_t value = predictor.value + predictor.step + (number >> 1 ^ -(number & 1));
            learn(&predictor, value);
            store_value(header, field, entries + i * layout->entry_size + field->offset, value);
        }
    }
    return cursor.at == cursor.end;
}

static size_t end_of_page(const VtPages *pages, int32_t nth) {
    uint32_t end = 0;
    if (nth >= 0)
        memcpy(&end, pages->page_ends + (size_t)nth * sizeof end, sizeof end);
    return VT_MIN(end, pages->packed_size);
}

/* `nth` counts the pages of all lists. */
static void unpack_page(const VtIndex *index, VtList list, int32_t page, int32_t nth) {
    VtPages *pages = index->pages;
    int32_t first = page * VT_PAGE_ENTRIES, count = entries_in_page(&index->header, list, page);
    uint8_t *entries = entry_at(index, list, first);
    Cursor cursor = {pages->packed, end_of_page(pages, nth - 1), end_of_page(pages, nth)};
    if (!unpack_entries(&index->header, entries, (size_t)count, &layouts[list], cursor) ||
        !vt_entries_are_in_range(index, list, first, first + count)) {
        memset(entries, 0, (size_t)count * layouts[list].entry_size);
        pages->is_corrupt = true;
    }
    pages->is_unpacked[nth] = true;
}

void vt_pages_unpack(const VtIndex *index, VtList list, int32_t first, int32_t end) {
    int32_t before = vt_pages_before(&index->header, list);
    for (int32_t page = first / VT_PAGE_ENTRIES; page * VT_PAGE_ENTRIES < end; page++) {
        if (index->pages->is_unpacked[before + page])
            continue;
        vt_global_lock();
        if (!index->pages->is_unpacked[before + page])
            unpack_page(index, list, page, before + page);
        vt_global_unlock();
    }
}

/* The memory is not cleared, since that would take as long as the list is. */
static void *room_for(const VtIndex *index, VtList list) {
    return malloc((size_t)length_of(&index->header, list) * layouts[list].entry_size);
}

VtStatus vt_pages_prepare(VtIndex *index, VtError *error) {
    size_t count = (size_t)vt_pages_before(&index->header, VT_LIST_COUNT);
    index->pages->is_unpacked = vt_array_new(count, sizeof *index->pages->is_unpacked);
    index->packets = room_for(index, VT_LIST_PACKETS);
    index->frames = room_for(index, VT_LIST_FRAMES);
    index->keyframes = room_for(index, VT_LIST_KEYFRAMES);
    index->pts_seconds = room_for(index, VT_LIST_PTS);
    index->pts_from_start = room_for(index, VT_LIST_PTS_FROM_START);
    index->duration_seconds = room_for(index, VT_LIST_DURATIONS);
    bool has_room = index->pages->is_unpacked && index->packets && index->frames && index->keyframes &&
                    index->pts_seconds && index->pts_from_start && index->duration_seconds;
    return has_room ? VT_OK : vt_fail_memory(error);
}

void vt_pages_free(VtPages *pages) {
    if (!pages)
        return;
    free(pages->saved);
    free(pages->is_unpacked);
    free(pages);
}
