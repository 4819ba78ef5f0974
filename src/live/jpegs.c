/* Names are those of ITU-T T.81, annex B. */
#include "live/jpegs.h"

#include <libavutil/intreadwrite.h>

#include "base/util.h"

enum { MARKER_PREFIX = 0xFF, MARKER_BYTES = 2, LENGTH_BYTES = 2 };
enum { STUFFING = 0x00, RST0 = 0xD0, RST7 = 0xD7, SOI = 0xD8, EOI = 0xD9 };

/* Moves the position to the start of the next picture, or to the end of the stream. */
static VtStatus find_start(VtJpegs *jpegs, VtLiveInput *input, VtError *error) {
    static const uint8_t start[] = {MARKER_PREFIX, SOI, MARKER_PREFIX};
    VtPipe *pipe = &input->pipe;
    for (;;) {
        vt_pipe_discard_before(pipe, jpegs->position);
        VT_TRY(vt_input_receive(input, jpegs->position + (int64_t)sizeof start, error));
        int64_t found = vt_pipe_find(pipe, start, sizeof start, jpegs->position);
        if (found != VT_NOT_FOUND || pipe->has_ended) {
            jpegs->position = VT_MIN(found, pipe->end);
            return VT_OK;
        }
        jpegs->position = pipe->end - (int64_t)sizeof start + 1;
    }
}

/* Moves the position past the picture. A segment is skipped by its length, since it may hold a thumbnail.
 * Within a scan, any marker of a new picture shows that the rest of this one is lost. */
static VtStatus find_end(VtJpegs *jpegs, VtLiveInput *input, bool *is_whole, VtError *error) {
    const VtPipe *pipe = &input->pipe;
    *is_whole = false;
    for (int64_t at = jpegs->position + MARKER_BYTES;;) {
        VT_TRY(vt_input_receive(input, at + MARKER_BYTES, error));
        if (at + MARKER_BYTES > pipe->end) {
            jpegs->position = pipe->end;
            return VT_OK;
        }
        const uint8_t *data = vt_pipe_at(pipe, at);
        int code = data[1];
        if (data[0] != MARKER_PREFIX) {
            const uint8_t *marker = memchr(data, MARKER_PREFIX, (size_t)(pipe->end - at));
            at = marker ? at + (marker - data) : pipe->end;
        } else if (code == SOI || code == EOI) {
            *is_whole = code == EOI;
            jpegs->position = *is_whole ? at + MARKER_BYTES : at;
            return VT_OK;
        } else if (code == STUFFING || code == MARKER_PREFIX || (code >= RST0 && code <= RST7)) {
            at++;
        } else {
            VT_TRY(vt_input_receive(input, at + MARKER_BYTES + LENGTH_BYTES, error));
            at += MARKER_BYTES + AV_RB16(vt_pipe_at(pipe, at) + MARKER_BYTES);
        }
    }
}

static VtStatus begin_stream(VtJpegs *jpegs, VtLiveInput *input, VtError *error) {
    jpegs->parameters = avcodec_parameters_alloc();
    if (!jpegs->parameters)
        return vt_fail_memory(error);
    jpegs->parameters->codec_type = AVMEDIA_TYPE_VIDEO;
    jpegs->parameters->codec_id = AV_CODEC_ID_MJPEG;
    input->stream = (VtVideoStream){.parameters = jpegs->parameters,
                                    .color_space = -1,
                                    .color_range = -1,
                                    .max_pixels = input->max_pixels};
    return VT_OK;
}

VtStatus vt_jpegs_next(VtJpegs *jpegs, VtLiveInput *input, VtArrival *arrival, VtError *error) {
    VT_TRY(find_start(jpegs, input, error));
    int64_t start = jpegs->position;
    if (start == input->pipe.end)
        return VT_OK;
    arrival->begins_stream = !jpegs->parameters;
    if (arrival->begins_stream)
        VT_TRY(begin_stream(jpegs, input, error));
    bool is_whole;
    VT_TRY(find_end(jpegs, input, &is_whole, error));
    if (av_new_packet(arrival->packet, (int)(jpegs->position - start)) < 0)
        return vt_fail_memory(error);
    memcpy(arrival->packet->data, vt_pipe_at(&input->pipe, start), (size_t)arrival->packet->size);
    arrival->packet->flags = is_whole ? AV_PKT_FLAG_KEY : AV_PKT_FLAG_CORRUPT;
    return VT_OK;
}

void vt_jpegs_clear(VtJpegs *jpegs) { avcodec_parameters_free(&jpegs->parameters); }
