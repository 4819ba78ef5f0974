#include "decode/fetcher.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/util.h"

/* Reading on this far is about as fast as seeking. */
enum { SHORT_GAP = 32 };

VtFetcher vt_fetcher(const VtStream *stream, const VtIndex *index) {
    return (VtFetcher){stream, index, .window.source = stream->source,
                       .needs_demuxer = index->header.payload_offset < 0, .demuxer_next = -1};
}

void vt_fetcher_clear(VtFetcher *fetcher) {
    vt_window_clear(&fetcher->window);
    av_packet_free(&fetcher->packet);
    vt_demuxer_free(fetcher->demuxer);
    fetcher->demuxer = NULL;
    fetcher->demuxer_next = -1;
}

static bool holds(const VtFetcher *fetcher, int32_t number) {
    const VtPacket *listed = &fetcher->index->packets[number];
    const AVPacket *packet = fetcher->packet;
    return packet->size == listed->size &&
           (fetcher->index->header.method == VT_METHOD_TABLE ||
            (uint32_t)vt_hash(0, packet->data, (size_t)packet->size) == listed->hash);
}

/* The last packet's memory serves again once the decoder has let go of it. */
static bool make_room(AVPacket *packet, int size) {
    if (!packet->buf || !av_buffer_is_writable(packet->buf) ||
        (size_t)packet->buf->size < (size_t)size + AV_INPUT_BUFFER_PADDING_SIZE) {
        av_packet_unref(packet);
        return av_new_packet(packet, size) >= 0;
    }
    packet->size = size;
    memset(packet->data + size, 0, AV_INPUT_BUFFER_PADDING_SIZE);
    return true;
}

static VtStatus read_directly(VtFetcher *fetcher, int32_t number, int32_t horizon, bool *found,
                              VtError *error) {
    const VtPacket *listed = &fetcher->index->packets[number], *last = &fetcher->index->packets[horizon];
    int64_t offset = fetcher->index->header.payload_offset, got;
    *found = false;
    if (listed->position < 0 ||
        listed->position + offset + listed->size > vt_source_size(fetcher->stream->source))
        return VT_OK;
    if (!make_room(fetcher->packet, listed->size))
        return vt_fail_memory(error);
    VT_TRY(vt_window_read(&fetcher->window, fetcher->packet->data, listed->position + offset, listed->size,
                          last->position + offset + last->size, &got, error));
    *found = got == listed->size && holds(fetcher, number);
    return VT_OK;
}

/* Reads on from a known place until the demuxer has given packet `number`. */
static VtStatus read_on(VtFetcher *fetcher, int32_t number, bool *found, VtError *error) {
    for (; fetcher->demuxer_next <= number; fetcher->demuxer_next++) {
        VT_TRY(vt_demuxer_next(fetcher->demuxer, fetcher->packet, error));
        if (!fetcher->packet->size)
            break;
    }
    *found = holds(fetcher, number);
    return VT_OK;
}

/* The last packet up to `number` that is the first to have its position, and so can be recognised; or -1. */
static int32_t landmark_before(const VtIndex *index, int32_t number) {
    while (number >= 0 &&
           (index->packets[number].position < 0 ||
            (number > 0 && index->packets[number - 1].position == index->packets[number].position)))
        number--;
    return number;
}

static VtStatus read_after_seek(VtFetcher *fetcher, int32_t landmark, int32_t number, bool *found,
                                VtError *error) {
    int64_t position = fetcher->index->packets[landmark].position;
    do {
        VT_TRY(vt_demuxer_next(fetcher->demuxer, fetcher->packet, error));
        if (fetcher->packet->pos == position && holds(fetcher, landmark)) {
            fetcher->demuxer_next = landmark + 1;
            return read_on(fetcher, number, found, error);
        }
    } while (fetcher->packet->size && fetcher->packet->pos <= position);
    return VT_OK;
}

static int64_t timestamp_before(const VtIndex *index, int32_t packet) {
    int32_t low = 0, high = index->header.keyframe_count;
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (index->keyframes[middle].packet <= packet)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 ? index->keyframes[low - 1].timestamp : AV_NOPTS_VALUE;
}

static VtStatus seek_and_read(VtFetcher *fetcher, int32_t number, bool *found, VtError *error) {
    const VtIndex *index = fetcher->index;
    int32_t landmark = landmark_before(index, number);
    bool cuts_itself = fetcher->demuxer->parser != NULL;
    /* The first packet after a seek may be a fragment, so each try starts further before the landmark. */
    for (int32_t back = cuts_itself; !*found && back < landmark && back < 512; back = 8 * back + 1) {
        int32_t from = landmark_before(index, landmark - back);
        int64_t timestamp = cuts_itself || from < 0 ? AV_NOPTS_VALUE : timestamp_before(index, from);
        if (timestamp != AV_NOPTS_VALUE && vt_demuxer_seek(fetcher->demuxer, timestamp, false))
            VT_TRY(read_after_seek(fetcher, landmark, number, found, error));
        if (!*found && from >= 0 && fetcher->demuxer->framing != VT_FRAMING_STORED &&
            vt_demuxer_seek(fetcher->demuxer, index->packets[from].position, true))
            VT_TRY(read_after_seek(fetcher, landmark, number, found, error));
    }
    return VT_OK;
}

static VtStatus rewind_and_read(VtFetcher *fetcher, int32_t number, const VtInterrupt *interrupt, bool *found,
                                VtError *error) {
    VT_TRY(vt_stream_rewind(fetcher->stream, &fetcher->demuxer, interrupt, error));
    fetcher->demuxer_next = 0;
    return read_on(fetcher, number, found, error);
}

static VtStatus read_by_demuxer(VtFetcher *fetcher, int32_t number, const VtInterrupt *interrupt, bool *found,
                                VtError *error) {
    /* Some demuxers know the stream only once they have given its first packet. */
    if (!fetcher->demuxer) {
        VT_TRY(rewind_and_read(fetcher, 0, interrupt, found, error));
        if (number == 0)
            return VT_OK;
    }
    fetcher->demuxer->interrupt = interrupt;
    *found = false;
    if (fetcher->demuxer_next <= number && number - fetcher->demuxer_next <= SHORT_GAP)
        VT_TRY(read_on(fetcher, number, found, error));
    if (!*found && number > SHORT_GAP)
        VT_TRY(seek_and_read(fetcher, number, found, error));
    return *found ? VT_OK : rewind_and_read(fetcher, number, interrupt, found, error);
}

VtStatus vt_fetch(VtFetcher *fetcher, int32_t number, int32_t horizon, const VtInterrupt *interrupt,
                  AVPacket **packet, VtError *error) {
    *packet = NULL;
    if (!fetcher->packet)
        fetcher->packet = av_packet_alloc();
    if (!fetcher->packet)
        return vt_fail_memory(error);
    bool found = false;
    if (!fetcher->needs_demuxer) {
        VT_TRY(read_directly(fetcher, number, VT_MAX(horizon, number), &found, error));
        if (!found && fetcher->index->header.method == VT_METHOD_TABLE)
            return VT_OK;
        fetcher->needs_demuxer = !found;
    }
    if (!found) {
        VtStatus status = read_by_demuxer(fetcher, number, interrupt, &found, error);
        if (status == VT_ERROR_OPEN || (status == VT_OK && !found))
            status = vt_fail(error, VT_ERROR_DECODE, "the file has changed since it was indexed");
        if (status != VT_OK) {
            vt_fetcher_clear(fetcher);
            return status;
        }
        fetcher->demuxer->interrupt = NULL;
    }
    *packet = fetcher->packet;
    return VT_OK;
}
