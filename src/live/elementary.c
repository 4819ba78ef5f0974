#include "live/elementary.h"

#include "base/util.h"
#include "media/ffmpeg/log.h"

enum { PICTURES_THAT_SHOW_A_HABIT = 2, LONG_SILENCE_MILLISECONDS = 200 };
enum { RAW_CHUNK_BYTES = 64 << 10, MAX_PICTURE_MEGABYTES = 256 };
/* A parser may leave the zero byte of a start code with either picture. */
enum { SLACK_BYTES = 1 };

static bool holds_bytes(const VtElementary *splitter) { return splitter->fed_bytes > splitter->given_bytes; }

static VtStatus begin_stream(VtElementary *splitter, VtLiveInput *input, VtError *error) {
    vt_elementary_clear(splitter);
    AVCodecParameters *parameters = splitter->parameters = avcodec_parameters_alloc();
    if (!parameters)
        return vt_fail_memory(error);
    parameters->codec_type = AVMEDIA_TYPE_VIDEO;
    parameters->codec_id = splitter->raw_codec ? splitter->raw_codec : splitter->transport.codec;
    input->stream = (VtVideoStream){
        .parameters = parameters, .color_space = -1, .color_range = -1, .max_pixels = input->max_pixels};
    splitter->begins_stream = true;
    splitter->aligned_pictures = 0;
    splitter->is_unaligned = false;
    splitter->context = vt_quiet_context(NULL, parameters);
    return splitter->context ? VT_OK : vt_fail_memory(error);
}

/* ---- Giving pictures ---- */

static void take_times(VtElementary *splitter, VtArrival *arrival) {
    int used = 0;
    for (; used < splitter->time_count && splitter->times[used].offset <= splitter->given_bytes + SLACK_BYTES;
         used++) {
        arrival->pts_seconds = splitter->times[used].pts_seconds;
        arrival->dts_seconds = splitter->times[used].dts_seconds;
    }
    splitter->time_count -= used;
    memmove(splitter->times, splitter->times + used, (size_t)splitter->time_count * sizeof *splitter->times);
}

static VtStatus give(VtElementary *splitter, const uint8_t *data, int size, VtArrival *arrival,
                     VtError *error) {
    if (av_new_packet(arrival->packet, size) < 0)
        return vt_fail_memory(error);
    memcpy(arrival->packet->data, data, (size_t)size);
    take_times(splitter, arrival);
    arrival->follows_loss = splitter->follows_loss;
    arrival->begins_stream = splitter->begins_stream;
    splitter->follows_loss = splitter->begins_stream = false;
    splitter->given_bytes += size;
    if (splitter->first_unit_end && splitter->first_unit_end < splitter->given_bytes - SLACK_BYTES)
        splitter->is_unaligned = true;
    else if (splitter->first_unit_end && splitter->aligned_pictures < PICTURES_THAT_SHOW_A_HABIT)
        splitter->aligned_pictures++;
    splitter->first_unit_end = 0;
    return VT_OK;
}

/* Gives what the parser holds as a picture, and leaves the next to a new parser. */
static VtStatus give_the_rest(VtElementary *splitter, VtArrival *arrival, VtError *error) {
    uint8_t *data;
    int size;
    av_parser_parse2(splitter->parser, splitter->context, &data, &size, NULL, 0, 0, 0, 0);
    VtStatus status = size > 0 ? give(splitter, data, size, arrival, error) : VT_OK;
    av_parser_close(splitter->parser);
    splitter->parser = NULL;
    splitter->given_bytes = splitter->fed_bytes;
    splitter->first_unit_end = splitter->time_count = 0;
    return status;
}

static VtStatus feed_parser(VtElementary *splitter, VtArrival *arrival, VtError *error) {
    VtChunk *chunk = &splitter->chunk;
    if (!splitter->parser)
        splitter->parser = av_parser_init((int)splitter->parameters->codec_id);
    if (!splitter->parser)
        return vt_fail_memory(error);
    if (splitter->fed_bytes - splitter->given_bytes > (int64_t)MAX_PICTURE_MEGABYTES << 20)
        return vt_fail(error, VT_ERROR_LIMIT, "it gives no picture within %d MB", MAX_PICTURE_MEGABYTES);
    if (chunk->begins_unit && splitter->time_count < VT_KEPT_UNIT_TIMES)
        splitter->times[splitter->time_count++] =
            (VtUnitTimes){splitter->fed_bytes, chunk->pts_seconds, chunk->dts_seconds};
    chunk->begins_unit = false;
    uint8_t *data;
    int size = 0, used = 0;
    if (chunk->size > 0)
        used = av_parser_parse2(splitter->parser, splitter->context, &data, &size, chunk->data, chunk->size,
                                0, 0, 0);
    chunk->data += used;
    chunk->size -= used;
    splitter->fed_bytes += used;
    if (size > 0)
        VT_TRY(give(splitter, data, size, arrival, error));
    if (chunk->size == 0 && chunk->ends_unit) {
        splitter->last_unit_end = splitter->fed_bytes;
        splitter->first_unit_end = splitter->first_unit_end ? splitter->first_unit_end : splitter->fed_bytes;
    }
    return VT_OK;
}

/* ---- Getting bytes ---- */

static bool is_at_picture_end(const VtElementary *splitter) {
    return !splitter->is_unaligned && splitter->last_unit_end == splitter->fed_bytes;
}

static bool sender_pauses(const VtElementary *splitter, const VtPipe *pipe) {
    bool has_habit = splitter->aligned_pictures >= PICTURES_THAT_SHOW_A_HABIT;
    return splitter->transport.position >= pipe->end &&
           vt_pipe_stays_silent(pipe, has_habit ? 0 : LONG_SILENCE_MILLISECONDS);
}

static VtStatus read_raw(VtElementary *splitter, VtLiveInput *input, VtError *error) {
    int64_t position = splitter->raw_position;
    vt_pipe_discard_before(&input->pipe, position);
    VT_TRY(vt_input_receive(input, position + 1, error));
    int size = (int)VT_MIN(input->pipe.end - position, RAW_CHUNK_BYTES);
    splitter->chunk = (VtChunk){vt_pipe_at(&input->pipe, position), size, .begins_stream = position == 0};
    splitter->raw_position += size;
    splitter->has_ended = size == 0;
    return VT_OK;
}

static VtStatus read_chunk(VtElementary *splitter, VtLiveInput *input, VtError *error) {
    if (splitter->raw_codec)
        return read_raw(splitter, input, error);
    VtChunk *chunk = &splitter->chunk;
    VT_TRY(vt_transport_read(&splitter->transport, input, chunk, &splitter->has_ended, error));
    splitter->is_unaligned |= chunk->size > 0 && !chunk->begins_unit &&
                              splitter->last_unit_end == splitter->fed_bytes && splitter->fed_bytes;
    return VT_OK;
}

/* The picture before a break is whole only if its PES packet had ended. */
static VtStatus pass_break(VtElementary *splitter, VtLiveInput *input, VtArrival *arrival, VtError *error) {
    VtChunk *chunk = &splitter->chunk;
    if (holds_bytes(splitter)) {
        bool is_cut = chunk->follows_garbage || (chunk->follows_loss && !is_at_picture_end(splitter));
        VT_TRY(give_the_rest(splitter, arrival, error));
        arrival->packet->flags |= is_cut ? AV_PKT_FLAG_CORRUPT : 0;
        return VT_OK;
    }
    splitter->follows_loss = chunk->follows_loss && !chunk->begins_stream;
    if (chunk->begins_stream)
        VT_TRY(begin_stream(splitter, input, error));
    chunk->follows_loss = chunk->follows_garbage = chunk->begins_stream = false;
    return VT_OK;
}

VtStatus vt_elementary_next(VtElementary *splitter, VtLiveInput *input, VtArrival *arrival, VtError *error) {
    const VtChunk *chunk = &splitter->chunk;
    while (!arrival->packet->size) {
        if (chunk->follows_loss || chunk->begins_stream)
            VT_TRY(pass_break(splitter, input, arrival, error));
        else if (chunk->size > 0 || chunk->begins_unit)
            VT_TRY(feed_parser(splitter, arrival, error));
        else if (holds_bytes(splitter) && (splitter->has_ended || (is_at_picture_end(splitter) &&
                                                                   sender_pauses(splitter, &input->pipe))))
            VT_TRY(give_the_rest(splitter, arrival, error));
        else if (splitter->has_ended)
            break;
        else
            VT_TRY(read_chunk(splitter, input, error));
    }
    return VT_OK;
}

void vt_elementary_clear(VtElementary *splitter) {
    av_parser_close(splitter->parser);
    splitter->parser = NULL;
    avcodec_free_context(&splitter->context);
    avcodec_parameters_free(&splitter->parameters);
}
