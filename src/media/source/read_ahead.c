#include "media/source/read_ahead.h"

#include "base/util.h"

enum { MAX_READ_AHEAD = 4 << 20 };

static int64_t copy_buffered(const VtReadAhead *read_ahead, uint8_t *data, int64_t position, int64_t size) {
    if (position < read_ahead->start || position - read_ahead->start >= read_ahead->size)
        return 0;
    size = VT_MIN(size, read_ahead->start + read_ahead->size - position);
    memcpy(data, read_ahead->data + (position - read_ahead->start), (size_t)size);
    return size;
}

VtStatus vt_read_ahead_read(VtReadAhead *read_ahead, uint8_t *data, int64_t position, int64_t size,
                            int64_t horizon, int64_t *got, VtError *error) {
    if (!vt_source_is_slow(read_ahead->source) || position < 0 ||
        position >= vt_source_size(read_ahead->source))
        return vt_source_read(read_ahead->source, data, position, size, got, error);
    *got = copy_buffered(read_ahead, data, position, size);
    if (*got == size)
        return VT_OK;
    position += *got;
    int64_t ahead = horizon > position ? VT_MIN(horizon - position, MAX_READ_AHEAD) : 0, more;
    if (ahead <= size - *got) {
        VT_TRY(vt_source_read(read_ahead->source, data + *got, position, size - *got, &more, error));
    } else {
        uint8_t *room = vt_array_reserve(read_ahead->data, &read_ahead->capacity, (size_t)ahead, 1);
        if (!room)
            return vt_fail_memory(error);
        read_ahead->data = room;
        read_ahead->start = position;
        VT_TRY(vt_source_read(read_ahead->source, room, position, ahead, &read_ahead->size, error));
        more = copy_buffered(read_ahead, data + *got, position, size - *got);
    }
    *got += more;
    return VT_OK;
}

void vt_read_ahead_clear(VtReadAhead *read_ahead) {
    free(read_ahead->data);
    *read_ahead = (VtReadAhead){.source = read_ahead->source};
}
