#include "media/source/pipe.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/util.h"

enum { CHUNK_BYTES = 64 << 10, MILLISECONDS_BETWEEN_POLLS = 20 };
/* This bounds the memory for a stream whose header, or whose first packet, never comes. */
enum { MAX_KEPT_MEGABYTES = 256 };

static uint8_t *room_for(VtPipe *pipe, size_t size) {
    size_t kept = (size_t)(pipe->end - pipe->start);
    uint8_t *data = vt_array_reserve(pipe->data, &pipe->capacity, kept + size + VT_PIPE_PADDING, 1);
    pipe->data = data ? data : pipe->data;
    return data ? data + kept : NULL;
}

static void pad(VtPipe *pipe) { memset(pipe->data + (pipe->end - pipe->start), 0, VT_PIPE_PADDING); }

static void note_arrival(VtPipe *pipe, int64_t count) {
    pipe->end += count;
    pipe->bytes_received += count;
    pad(pipe);
}

VtStatus vt_pipe_append(VtPipe *pipe, const uint8_t *data, size_t size, VtError *error) {
    uint8_t *room = room_for(pipe, size);
    if (!room)
        return vt_fail_memory(error);
    memcpy(room, data, size);
    note_arrival(pipe, (int64_t)size);
    return VT_OK;
}

static int wait_for_bytes(const VtPipe *pipe, int milliseconds) {
    return poll(&(struct pollfd){.fd = pipe->descriptor, .events = POLLIN}, 1, milliseconds);
}

bool vt_pipe_stays_silent(const VtPipe *pipe, int milliseconds) {
    return !pipe->has_ended && wait_for_bytes(pipe, milliseconds) == 0;
}

/* Appends what has arrived, after waiting briefly for it. */
static VtStatus receive_chunk(VtPipe *pipe, VtError *error) {
    if (pipe->end - pipe->discarded_before >= (int64_t)MAX_KEPT_MEGABYTES << 20)
        return vt_fail(error, VT_ERROR_LIMIT, "it gives no packet within %d MB, and its source cannot seek",
                       MAX_KEPT_MEGABYTES);
    uint8_t *room = room_for(pipe, CHUNK_BYTES);
    if (!room)
        return vt_fail_memory(error);
    int ready = wait_for_bytes(pipe, MILLISECONDS_BETWEEN_POLLS);
    if (ready == 0)
        return VT_OK;
    ssize_t count = ready > 0 ? read(pipe->descriptor, room, CHUNK_BYTES) : -1;
    if (count < 0)
        return errno == EINTR || errno == EAGAIN ? VT_OK : vt_fail_system(error, errno);
    note_arrival(pipe, count);
    pipe->has_ended = count == 0;
    return VT_OK;
}

VtStatus vt_pipe_receive(VtPipe *pipe, int64_t end, const VtInterrupt *interrupt, VtError *error) {
    while (pipe->end < end && !pipe->has_ended) {
        VT_TRY(vt_poll(interrupt, error));
        VT_TRY(receive_chunk(pipe, error));
    }
    return VT_OK;
}

int64_t vt_pipe_find(const VtPipe *pipe, const void *bytes, size_t size, int64_t from) {
    from = VT_MAX(from, pipe->discarded_before);
    const uint8_t *found =
        from < pipe->end ? memmem(vt_pipe_at(pipe, from), (size_t)(pipe->end - from), bytes, size) : NULL;
    return found ? from + (found - vt_pipe_at(pipe, from)) : VT_NOT_FOUND;
}

VtStatus vt_pipe_read(VtPipe *pipe, uint8_t *data, int64_t position, int64_t size, int64_t *got,
                      VtError *error) {
    *got = 0;
    if (position < pipe->discarded_before)
        return vt_fail(error, VT_ERROR_ARGUMENT, "a forward-only source cannot go back");
    if (position < pipe->end) {
        *got = VT_MIN(size, pipe->end - position);
        memcpy(data, vt_pipe_at(pipe, position), (size_t)*got);
    }
    return VT_OK;
}

void vt_pipe_discard_before(VtPipe *pipe, int64_t position) {
    pipe->discarded_before = VT_MAX(pipe->discarded_before, VT_MIN(position, pipe->end));
    int64_t unused = pipe->discarded_before - pipe->start, used = pipe->end - pipe->discarded_before;
    /* Moving the rest only once it is the smaller part keeps the total work linear. */
    if (unused > used) {
        memmove(pipe->data, pipe->data + unused, (size_t)used);
        pipe->start = pipe->discarded_before;
        pad(pipe);
    }
}

void vt_pipe_restart_at(VtPipe *pipe, int64_t position) {
    vt_pipe_discard_before(pipe, position);
    pipe->start -= position;
    pipe->end -= position;
    pipe->discarded_before -= position;
}

void vt_pipe_clear(VtPipe *pipe) { free(pipe->data); }
