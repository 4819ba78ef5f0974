/* The decoder of core.h: its life, its turns, and what a request gets when frames are unsound. */
#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/sync.h"
#include "base/util.h"
#include "decode/backend.h"
#include "index/build.h"

enum { MAX_THREADS = 1024 };

struct VtDecoder {
    VtTurn turn; /* guards the rest, but for the stream's info and counters, and the index */
    unsigned fork_generation;
    VtSource *source; /* NULL once closed; changed under the global lock too, for the sake of the stats */
    int64_t bytes_read;
    VtStream stream;
    VtIndex *index;
    VtCrew crew;
    VtHardware hardware;
    VtHwaccel hwaccel; /* these two are the current call's */
    VtBackend backend;
    bool nearest_on_error;
    uint8_t *soundness; /* a VtOutcome per frame, from the first time that a stand-in is sought */
    VtPictureInfo picture;
};

/* ---- Life ---- */

static void notice_fork(VtDecoder *decoder) {
    if (decoder->fork_generation == vt_fork_generation())
        return;
    vt_crew_after_fork(&decoder->crew, decoder->turn.torn);
    vt_crew_after_fork(&decoder->hardware.crew, decoder->turn.torn);
    if (decoder->source)
        vt_source_recover(decoder->source);
    decoder->turn.torn = false;
    decoder->fork_generation = vt_fork_generation();
}

static VtStatus take_turn(VtDecoder *decoder, const VtInterrupt *interrupt, VtError *error) {
    VT_TRY(vt_turn_take(&decoder->turn, interrupt, error));
    notice_fork(decoder);
    return VT_OK;
}

/* As in FFmpeg's crop filter, what is left is a whole number of chroma samples. Only a decoded frame tells
 * how large those are, so one is read where that could matter. */
static VtStatus fit_crop(VtDecoder *decoder, const VtInterrupt *interrupt, VtError *error) {
    VtCrop *crop = &decoder->stream.crop;
    int width = decoder->index->header.width - crop->left - crop->right;
    int height = decoder->index->header.height - crop->top - crop->bottom;
    if (width > 0 && height > 0 && (width % 2 || height % 2)) {
        VtPictureInfo picture;
        VT_TRY(vt_decoder_picture_info(decoder, &picture, VT_SEQUEL_NONE, interrupt, error));
        crop->right += width % (1 << picture.log2_chroma_x);
        crop->bottom += height % (1 << picture.log2_chroma_y);
    }
    if (crop->left + crop->right >= decoder->index->header.width ||
        crop->top + crop->bottom >= decoder->index->header.height)
        *crop = (VtCrop){0};
    return VT_OK;
}

/* How the pictures are shown. Where the container and the bitstream both say something, the container wins.
 */
static VtStatus settle_presentation(VtDecoder *decoder, const VtDecoderOptions *options,
                                    const VtInterrupt *interrupt, VtError *error) {
    VtStream *stream = &decoder->stream;
    VtStreamInfo *info = &stream->info;
    const VtIndexHeader *header = &decoder->index->header;
    bool is_oriented_by_container = vt_orientation_is_set(stream->orientation);
    vt_stream_orient(stream, header->display_matrix);
    info->is_oriented_by_bitstream = vt_orientation_is_set(stream->orientation) && !is_oriented_by_container;
    if (options->peak_nits > 0)
        info->peak_nits = options->peak_nits;
    else if (info->peak_nits <= 0)
        info->peak_nits = header->peak_nits;
    if (vt_crop_is_set(stream->crop))
        VT_TRY(fit_crop(decoder, interrupt, error));
    int width = header->width - stream->crop.left - stream->crop.right;
    int height = header->height - stream->crop.top - stream->crop.bottom;
    info->width = stream->orientation.transposed ? height : width;
    info->height = stream->orientation.transposed ? width : height;
    return VT_OK;
}

VtStatus vt_decoder_open(VtDecoder **result, VtSource *source, const VtDecoderOptions *options,
                         const VtInterrupt *interrupt, VtError *error) {
    VtDecoder *decoder = *result = calloc(1, sizeof *decoder);
    if (!decoder) {
        vt_source_free(source);
        return vt_fail_memory(error);
    }
    vt_turn_init(&decoder->turn);
    decoder->fork_generation = vt_fork_generation();
    decoder->source = source;
    decoder->nearest_on_error = options->nearest_on_error;
    VtStream *stream = &decoder->stream;
    VtDemuxer *demuxer = NULL;
    VtStatus status = vt_stream_open(stream, &demuxer, source, options, interrupt, error);
    if (status == VT_OK)
        status = vt_index_obtain(&decoder->index, options->index, stream, &demuxer, interrupt, error);
    vt_demuxer_free(demuxer);
    if (status == VT_OK) {
        int threads = options->threads > 0 ? options->threads : vt_cpu_count();
        decoder->crew =
            (VtCrew){.stream = stream, .index = decoder->index, .threads = VT_MIN(threads, MAX_THREADS)};
        status = settle_presentation(decoder, options, interrupt, error);
    }
    if (status != VT_OK) {
        vt_decoder_free(decoder);
        *result = NULL;
    }
    return status;
}

VtStatus vt_decoder_close(VtDecoder *decoder, const VtInterrupt *interrupt, VtError *error) {
    VT_TRY(take_turn(decoder, interrupt, error));
    vt_crew_clear(&decoder->crew);
    vt_hardware_clear(&decoder->hardware);
    VtSource *source = decoder->source;
    vt_global_lock();
    decoder->bytes_read = source ? vt_source_bytes_read(source) : decoder->bytes_read;
    decoder->source = NULL;
    vt_global_unlock();
    vt_source_free(source);
    vt_turn_give(&decoder->turn);
    return VT_OK;
}

void vt_decoder_free(VtDecoder *decoder) {
    if (!decoder)
        return;
    VtError ignored;
    vt_decoder_close(decoder, NULL, &ignored);
    vt_stream_clear(&decoder->stream);
    vt_index_release(decoder->index);
    free(decoder->soundness);
    free(decoder);
}

const VtStreamInfo *vt_decoder_info(const VtDecoder *decoder) { return &decoder->stream.info; }

VtIndex *vt_decoder_index(const VtDecoder *decoder) { return decoder->index; }

VtStats vt_decoder_stats(const VtDecoder *decoder) {
    vt_global_lock();
    int64_t bytes_read = decoder->source ? vt_source_bytes_read(decoder->source) : decoder->bytes_read;
    vt_global_unlock();
    return (VtStats){decoder->stream.seeks, decoder->stream.frames_decoded, decoder->stream.frames_converted,
                     bytes_read};
}

/* ---- Stand-ins ---- */

static VtStatus fail_frame(int32_t frame, VtOutcome outcome, VtError *error) {
    const char *cause =
        outcome == VT_OUTCOME_CUT_OFF ? "the file is cut short, and ends before its data"
        : outcome == VT_OUTCOME_CORRUPT
            ? "it is corrupt, or depends on a frame that is"
            : "it, or a frame that it depends on, is damaged and does not come out of the decoder";
    return vt_fail(error, VT_ERROR_DECODE, "frame %d cannot be decoded: %s", frame, cause);
}

/* Learns which frames of a keyframe interval are sound. */
static VtStatus survey_interval(VtDecoder *decoder, int32_t frame, const VtInterrupt *interrupt,
                                VtError *error) {
    const VtIndex *index = decoder->index;
    int32_t key = vt_index_keyframe_for(index, frame), first = index->keyframes[key].first_frame;
    int32_t end = key + 1 < index->header.keyframe_count ? index->keyframes[key + 1].first_frame
                                                         : index->header.frame_count;
    VtWanted wanted = {.count = (size_t)(end - first),
                       .frames = vt_array_new((size_t)(end - first), sizeof(int32_t))};
    if (!wanted.frames)
        return vt_fail_memory(error);
    for (size_t i = 0; i < wanted.count; i++)
        wanted.frames[i] = first + (int32_t)i;
    uint8_t *outcomes = memset(decoder->soundness + first, VT_OUTCOME_PENDING, wanted.count);
    VtStatus status = vt_crew_decode(
        &decoder->crew, &(VtOrder){.wanted = &wanted, .outcomes = outcomes, .sequel = VT_SEQUEL_NONE},
        interrupt, error);
    if (status != VT_OK)
        memset(outcomes, VT_OUTCOME_PENDING, wanted.count);
    vt_wanted_clear(&wanted);
    return status;
}

/* `failed` is known to be unsound. Of two frames equally near, the earlier wins. */
static VtStatus find_stand_in(VtDecoder *decoder, int32_t failed, VtOutcome outcome, int64_t *stand_in,
                              const VtInterrupt *interrupt, VtError *error) {
    int32_t count = decoder->index->header.frame_count;
    if (!decoder->soundness)
        decoder->soundness = vt_array_new((size_t)count, 1);
    if (!decoder->soundness)
        return vt_fail_memory(error);
    VT_TRY(vt_poll(interrupt, error));
    if (decoder->soundness[failed] == VT_OUTCOME_PENDING)
        VT_TRY(survey_interval(decoder, failed, interrupt, error));
    decoder->soundness[failed] = (uint8_t)outcome;
    for (int32_t step = 2; step < 2 * count; step++) {
        int32_t frame = failed + (step % 2 ? step / 2 : -(step / 2));
        if (frame < 0 || frame >= count)
            continue;
        if (decoder->soundness[frame] == VT_OUTCOME_PENDING)
            VT_TRY(survey_interval(decoder, frame, interrupt, error));
        if (decoder->soundness[frame] == VT_OUTCOME_DELIVERED) {
            *stand_in = frame;
            return VT_OK;
        }
    }
    return vt_fail(error, VT_ERROR_DECODE, "frame %d cannot be decoded, and nor can any other", failed);
}

static bool only_describes(const VtOrder *order) { return !order->batch && !order->raw; }

/* New parameter sets make a stream counted, but MPEG-2 broadcasts switch their aspect without that. */
static bool has_one_kind_of_picture(const VtDecoder *decoder) {
    return decoder->index->header.method != VT_METHOD_COUNTED &&
           decoder->stream.codec->id != AV_CODEC_ID_MPEG2VIDEO;
}

/* Decodes the `frames` that are not negative, for a request or only to describe one. Those delivered become
 * -1 in `pending`; the others become their stand-ins, there and in `frames`. */
static VtStatus decode_round(VtDecoder *decoder, VtOrder order, int64_t *frames, int64_t *pending,
                             size_t count, bool *finished, const VtInterrupt *interrupt, VtError *error) {
    VtWanted wanted;
    VtStatus status = vt_wanted_build(&wanted, pending, count, error);
    order.wanted = &wanted;
    order.outcomes = vt_array_new(wanted.count, 1);
    if (status == VT_OK && !order.outcomes)
        status = vt_fail_memory(error);
    if (status == VT_OK)
        status = order.launcher ? vt_hardware_decode(&decoder->hardware, &decoder->crew, order,
                                                     decoder->hwaccel, &decoder->backend, interrupt, error)
                                : vt_crew_decode(&decoder->crew, &order, interrupt, error);
    *finished = true;
    for (size_t i = 0; i < wanted.count && status == VT_OK; i++) {
        int64_t stand_in = -1;
        if (order.outcomes[i] != VT_OUTCOME_DELIVERED) {
            *finished = false;
            status =
                decoder->nearest_on_error || only_describes(&order)
                    ? find_stand_in(decoder, wanted.frames[i], order.outcomes[i], &stand_in, interrupt, error)
                    : fail_frame(wanted.frames[i], order.outcomes[i], error);
        }
        for (size_t s = wanted.first_slot[i]; s < wanted.first_slot[i + 1]; s++) {
            pending[wanted.slots[s]] = stand_in;
            if (stand_in >= 0)
                frames[wanted.slots[s]] = stand_in;
        }
    }
    free(order.outcomes);
    vt_wanted_clear(&wanted);
    return status;
}

static VtStatus decode_frames(VtDecoder *decoder, VtOrder order, int64_t *frames, size_t count,
                              const VtInterrupt *interrupt, VtError *error) {
    if (!decoder->source)
        return vt_fail(error, VT_ERROR_ARGUMENT, "the decoder is closed");
    int64_t *pending = vt_array_new(count, sizeof *pending);
    if (!pending)
        return vt_fail_memory(error);
    for (size_t i = 0; i < count; i++)
        pending[i] = frames[i];
    if (!decoder->picture.pixel_format && (only_describes(&order) || has_one_kind_of_picture(decoder)))
        order.info = &decoder->picture;
    VtStatus status = VT_OK;
    for (bool finished = false; status == VT_OK && !finished;)
        status = decode_round(decoder, order, frames, pending, count, &finished, interrupt, error);
    free(pending);
    /* Another file's bytes may have passed for frames, or for damage. Only a table has no hashes to tell. */
    if (decoder->index->header.method == VT_METHOD_TABLE && (status == VT_OK || status == VT_ERROR_DECODE))
        VT_TRY(vt_source_check_unchanged(decoder->source, error));
    /* The file opened, so a codec that will not start is a failure to decode. */
    if (status == VT_ERROR_OPEN)
        status = error->status = VT_ERROR_DECODE;
    return status;
}

/* ---- Reading ---- */

VtStatus vt_decoder_picture_info(VtDecoder *decoder, VtPictureInfo *info, VtSequel sequel,
                                 const VtInterrupt *interrupt, VtError *error) {
    VT_TRY(take_turn(decoder, interrupt, error));
    int64_t first = 0;
    VtOrder order = {.sequel = sequel};
    VtStatus status =
        decoder->picture.pixel_format ? VT_OK : decode_frames(decoder, order, &first, 1, interrupt, error);
    *info = decoder->picture;
    vt_turn_give(&decoder->turn);
    return status;
}

static VtStatus check_frames(const VtDecoder *decoder, const int64_t *frames, size_t count, VtError *error) {
    for (size_t i = 0; i < count; i++)
        if (frames[i] < 0 || frames[i] >= decoder->index->header.frame_count)
            return vt_fail(error, VT_ERROR_ARGUMENT, "there is no frame %" PRId64, frames[i]);
    return VT_OK;
}

static VtStatus decode_for_gpu(VtDecoder *decoder, VtOrder order, int64_t *frames, size_t count,
                               VtHwaccel hwaccel, const VtInterrupt *interrupt, VtError *error) {
    bool expects_damage = hwaccel == VT_HWACCEL_AUTO && decoder->nearest_on_error;
    decoder->hwaccel = expects_damage ? VT_HWACCEL_OFF : hwaccel;
    VT_TRY(vt_launcher_begin(&decoder->hardware.launcher, order.batch->queue, count, error));
    order.launcher = decoder->hardware.launcher;
    VtStatus status = decode_frames(decoder, order, frames, count, interrupt, error);
    if (expects_damage)
        decoder->backend = (VtBackend){false, "on_error='nearest' was given, and NVDEC hides damage"};
    return vt_launcher_end(order.launcher, status, error);
}

VtStatus vt_decoder_read(VtDecoder *decoder, int64_t *frames, const VtBatch *batch, VtSequel sequel,
                         VtHwaccel hwaccel, VtBackend *backend, const VtInterrupt *interrupt,
                         VtError *error) {
    size_t count = batch->clip_count * batch->frames_per_clip;
    VT_TRY(vt_batch_check(batch, decoder->stream.info.width, decoder->stream.info.height, error));
    VT_TRY(check_frames(decoder, frames, count, error));
    VT_TRY(take_turn(decoder, interrupt, error));
    VtOrder order = {.batch = batch, .sequel = sequel};
    VtStatus status = batch->queue.gpu
                          ? decode_for_gpu(decoder, order, frames, count, hwaccel, interrupt, error)
                          : decode_frames(decoder, order, frames, count, interrupt, error);
    if (backend && batch->queue.gpu)
        *backend = decoder->backend;
    vt_turn_give(&decoder->turn);
    return status;
}

VtStatus vt_decoder_read_raw(VtDecoder *decoder, int64_t *frames, size_t count, VtRawFrame **raw,
                             VtSequel sequel, const VtInterrupt *interrupt, VtError *error) {
    for (size_t i = 0; i < count; i++)
        raw[i] = NULL;
    VT_TRY(check_frames(decoder, frames, count, error));
    VT_TRY(take_turn(decoder, interrupt, error));
    VtStatus status =
        decode_frames(decoder, (VtOrder){.raw = raw, .sequel = sequel}, frames, count, interrupt, error);
    vt_turn_give(&decoder->turn);
    for (size_t i = 0; i < count && status != VT_OK; i++) {
        vt_raw_frame_free(raw[i]);
        raw[i] = NULL;
    }
    return status;
}
