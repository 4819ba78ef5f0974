/* Opening and closing a decoder, its call lock, and what a request gets when frames are damaged. */
#include "access/decoder/decoder.h"

#include <inttypes.h>
#include <string.h>

#include "access/decoder/gpu_backend.h"
#include "access/decoder/prefetch.h"
#include "access/decoder/substitutes.h"
#include "access/decoder/table_guard.h"
#include "access/index/pages.h"
#include "access/indexer/reuse.h"
#include "base/cpu.h"
#include "base/error.h"
#include "base/sync.h"
#include "base/util.h"
#include "media/container/diagnosis.h"

enum { MAX_THREADS = 1024 };

struct VtDecoder {
    /* It guards the other fields, except for the stream's info, the counters and the index. */
    VtCallLock lock;
    unsigned fork_generation;
    /* It is NULL once the decoder is closed. It changes under the global lock too, so that the stats can be
     * read during a call. */
    VtContainer *container;
    int64_t bytes_read;
    VtVideoStream stream;
    VtIndex *index;
    VtCounters counters;
    VtWorkerPool pool;
    VtGpuBackend gpu_backend;
    bool uses_nvdec; /* This belongs to the current call. */
    VtOnError on_error;
    VtSubstitutes substitutes;
    VtTableGuard guard;
    VtPictureInfo picture;
};

/* ---- Opening and closing ---- */

static void notice_fork(VtDecoder *decoder) {
    if (decoder->fork_generation == vt_fork_generation())
        return;
    vt_worker_pool_after_fork(&decoder->pool, decoder->lock.was_held_at_fork);
    vt_worker_pool_after_fork(&decoder->gpu_backend.pool, decoder->lock.was_held_at_fork);
    if (decoder->container)
        vt_source_after_fork(decoder->container->source);
    decoder->lock.was_held_at_fork = false;
    decoder->fork_generation = vt_fork_generation();
}

static VtStatus lock_decoder(VtDecoder *decoder, const VtInterrupt *interrupt, VtError *error) {
    VT_TRY(vt_call_lock(&decoder->lock, interrupt, error));
    notice_fork(decoder);
    if (decoder->container)
        vt_source_set_deadline(decoder->container->source, vt_deadline_of(interrupt));
    return VT_OK;
}

/* Decides how the pictures are displayed. Where the container and the bitstream both say something, the
 * container wins. */
static VtStatus settle_presentation(VtDecoder *decoder, const VtDecoderOptions *options,
                                    const VtInterrupt *interrupt, VtError *error) {
    VtVideoStream *stream = &decoder->stream;
    VtStreamInfo *info = &stream->info;
    const VtIndexHeader *header = &decoder->index->header;
    bool is_oriented_by_container = vt_orientation_is_set(stream->orientation);
    vt_video_stream_orient(stream, header->display_matrix);
    info->is_oriented_by_bitstream = vt_orientation_is_set(stream->orientation) && !is_oriented_by_container;
    if (options->peak_nits > 0)
        info->peak_nits = options->peak_nits;
    else if (info->peak_nits <= 0)
        info->peak_nits = header->peak_nits;
    /* Only a decoded frame tells how large its chroma samples are. */
    VtPictureInfo picture = {0};
    if (vt_video_stream_crop_is_odd(stream, header->width, header->height))
        VT_TRY(vt_decoder_picture_info(decoder, &picture, VT_ACCESS_RANDOM, interrupt, error));
    vt_video_stream_set_size(stream, header->width, header->height, picture.log2_chroma_x,
                             picture.log2_chroma_y);
    return VT_OK;
}

/* Takes over `source`, even when it fails. */
static VtStatus open_stream(VtDecoder *decoder, VtSource *source, const VtDecoderOptions *options,
                            bool *is_restored, const VtInterrupt *interrupt, VtError *error) {
    VtDemuxerOptions demuxing = {.max_pixels = options->stream.max_pixels, .max_frames = options->max_frames};
    VtStatus status = options->index
                          ? vt_restore_from_index(&decoder->stream, &decoder->container, source,
                                                  options->index, &options->stream, demuxing, error)
                          : VT_OK;
    *is_restored = decoder->container != NULL;
    if (status != VT_OK)
        vt_source_free(source);
    if (status != VT_OK || *is_restored)
        return status;
    VT_TRY(vt_container_open(&decoder->container, source, options->stream.stream_index, demuxing, interrupt,
                             error));
    return vt_video_stream_select(&decoder->stream, decoder->container, &options->stream, error);
}

static VtStatus open_video(VtDecoder *decoder, VtSource *source, const VtDecoderOptions *options,
                           const VtInterrupt *interrupt, VtError *error) {
    VtIndexerOptions indexing = {.stream = &decoder->stream,
                                 .counters = &decoder->counters,
                                 .max_frames = options->max_frames,
                                 .saved = options->index,
                                 .scans = options->scans,
                                 .is_for_reuse = options->is_for_reuse};
    vt_source_set_deadline(source, vt_deadline_of(interrupt));
    VT_TRY(open_stream(decoder, source, options, &indexing.is_restored, interrupt, error));
    VtDemuxer *demuxer = vt_container_take_demuxer(decoder->container);
    VtStatus status = vt_index_obtain(&decoder->index, &indexing, &demuxer, interrupt, error);
    vt_demuxer_free(demuxer);
    VT_TRY(status);
    if (!indexing.is_restored)
        VT_TRY(vt_index_keep_stream(&decoder->index, &decoder->stream, error));
    decoder->stream.is_approximate = options->is_approximate;
    decoder->guard = vt_table_guard(indexing, decoder->index);
    int threads = options->threads > 0 ? options->threads : vt_cpu_count();
    decoder->pool =
        vt_worker_pool(&decoder->stream, decoder->index, &decoder->counters, VT_MIN(threads, MAX_THREADS));
    return settle_presentation(decoder, options, interrupt, error);
}

VtStatus vt_decoder_open(VtDecoder **result, VtSource *source, const VtDecoderOptions *options,
                         const VtInterrupt *interrupt, VtError *error) {
    VtDecoder *decoder = *result = calloc(1, sizeof *decoder);
    if (!decoder) {
        vt_source_free(source);
        return vt_fail_memory(error);
    }
    vt_call_lock_init(&decoder->lock);
    decoder->fork_generation = vt_fork_generation();
    decoder->on_error = options->on_error;
    VtStatus status = open_video(decoder, source, options, interrupt, error);
    /* libavformat takes some archives and texts for media, so they fail only after their header. */
    if (decoder->container && (status == VT_ERROR_OPEN || status == VT_ERROR_NO_VIDEO))
        status = vt_diagnose(decoder->container->source, error);
    if (status != VT_OK) {
        vt_decoder_free(decoder);
        *result = NULL;
    }
    return status;
}

/* Call this under the global lock. */
static int64_t bytes_read_by(const VtDecoder *decoder) {
    return decoder->container ? vt_source_bytes_read(decoder->container->source) : decoder->bytes_read;
}

VtStatus vt_decoder_share_file(VtDecoder *decoder, VtSource **source, const VtInterrupt *interrupt,
                               VtError *error) {
    VT_TRY(lock_decoder(decoder, interrupt, error));
    VtStatus status = decoder->container ? vt_source_share_file(source, decoder->container->source, error)
                                         : vt_fail(error, VT_ERROR_ARGUMENT, "the decoder is closed");
    vt_call_unlock(&decoder->lock);
    return status;
}

VtStatus vt_decoder_close(VtDecoder *decoder, const VtInterrupt *interrupt, VtError *error) {
    VT_TRY(lock_decoder(decoder, interrupt, error));
    vt_worker_pool_clear(&decoder->pool);
    vt_gpu_backend_clear(&decoder->gpu_backend);
    vt_substitutes_clear(&decoder->substitutes);
    vt_table_guard_clear(&decoder->guard);
    VtContainer *container = decoder->container;
    vt_global_lock();
    decoder->bytes_read = bytes_read_by(decoder);
    decoder->container = NULL;
    vt_global_unlock();
    vt_container_free(container);
    decoder->stream.container = NULL;
    decoder->stream.parameters = NULL;
    vt_call_unlock(&decoder->lock);
    return VT_OK;
}

void vt_decoder_free(VtDecoder *decoder) {
    if (!decoder)
        return;
    VtError ignored;
    vt_decoder_close(decoder, NULL, &ignored);

    vt_index_release(decoder->index);
    free(decoder);
}

const VtStreamInfo *vt_decoder_info(const VtDecoder *decoder) { return &decoder->stream.info; }

VtIndex *vt_decoder_index(const VtDecoder *decoder) { return decoder->index; }

VtStats vt_decoder_stats(const VtDecoder *decoder) {
    vt_global_lock();
    int64_t bytes_read = bytes_read_by(decoder);
    vt_global_unlock();
    return (VtStats){decoder->counters.seeks, decoder->counters.frames_decoded,
                     decoder->counters.frames_converted, bytes_read};
}

/* ---- Requests ---- */

static VtStatus fail_frame(int32_t frame, VtOutcome outcome, VtError *error) {
    const char *cause =
        outcome == VT_OUTCOME_CUT_OFF ? "the file is cut short, and ends before its data"
        : outcome == VT_OUTCOME_CORRUPT
            ? "it is corrupt, or depends on a frame that is"
            : "it, or a frame that it depends on, is damaged and does not come out of the decoder";
    return vt_fail(error, VT_ERROR_DECODE, "frame %d cannot be decoded: %s", frame, cause);
}

static bool only_describes(const VtRequest *request) { return !request->batch && !request->raw; }

/* A stream whose format changes is counted or has joins, so any other has one format throughout. The
 * exception is MPEG-2, whose broadcasts switch their aspect ratio without either. */
static bool has_one_kind_of_picture(const VtDecoder *decoder) {
    const VtIndex *index = decoder->pool.index;
    return index->header.method != VT_METHOD_COUNTED && !(index->all_packet_flags & VT_PACKET_JOIN) &&
           decoder->stream.parameters->codec_id != AV_CODEC_ID_MPEG2VIDEO;
}

/* A request's frame number for each slot, and what became of each. */
typedef struct Slots {
    size_t count;
    int64_t *frames;
    uint8_t *damaged; /* It may be NULL. */
    int64_t *pending; /* This is the frame that each slot still needs, or -1. */
} Slots;

/* Decides what the slots of a frame get that was not delivered intact. */
static VtStatus handle_damage(VtDecoder *decoder, const VtRequest *request, int32_t frame, VtOutcome outcome,
                              int64_t *substitute, const VtInterrupt *interrupt, VtError *error) {
    /* Decoding with the wrong parameter sets looks like damage. */
    if (outcome != VT_OUTCOME_CUT_OFF)
        VT_TRY(vt_audit_all(&decoder->guard.audit, interrupt, error));
    if (outcome == VT_OUTCOME_CONCEALED)
        return VT_OK;
    if (decoder->on_error == VT_ON_ERROR_RAISE && !only_describes(request))
        return fail_frame(frame, outcome, error);
    return vt_find_substitute(&decoder->substitutes, &decoder->pool, frame, decoder->guard.valid_frames,
                              substitute, interrupt, error);
}

/* Decodes the pending frames. Each one that is not delivered leaves its substitute pending for the next
 * round.
 */
static VtStatus decode_round(VtDecoder *decoder, VtRequest request, Slots slots, bool *finished,
                             const VtInterrupt *interrupt, VtError *error) {
    VtWanted wanted;
    VtStatus status = vt_wanted_build(&wanted, slots.pending, slots.count, error);
    request.wanted = &wanted;
    request.outcomes = vt_array_new(wanted.count, 1);
    if (status == VT_OK && !request.outcomes)
        status = vt_fail_memory(error);
    if (status == VT_OK)
        status = vt_prefetch_packets(&decoder->pool, &wanted, error);
    if (status == VT_OK)
        status =
            request.launcher && decoder->uses_nvdec
                ? vt_gpu_backend_decode(&decoder->gpu_backend, &decoder->pool, &request, interrupt, error)
                : vt_worker_pool_decode(&decoder->pool, &request, interrupt, error);
    *finished = true;
    for (size_t i = 0; i < wanted.count && status == VT_OK; i++) {
        int64_t substitute = -1;
        bool is_damaged = request.outcomes[i] != VT_OUTCOME_DELIVERED;
        if (is_damaged)
            status = handle_damage(decoder, &request, wanted.frames[i], request.outcomes[i], &substitute,
                                   interrupt, error);
        *finished = *finished && substitute < 0;
        for (size_t s = wanted.first_slot[i]; s < wanted.first_slot[i + 1]; s++) {
            size_t slot = wanted.slots[s];
            slots.pending[slot] = substitute;
            slots.frames[slot] = substitute >= 0 ? substitute : slots.frames[slot];
            if (is_damaged && slots.damaged)
                slots.damaged[slot] = true;
        }
    }
    free(request.outcomes);
    vt_wanted_clear(&wanted);
    return status;
}

/* Makes one attempt with the present index. `asked` has the frames as the caller gave them. */
static VtStatus fill_slots(VtDecoder *decoder, VtRequest request, const int64_t *asked, Slots slots,
                           const VtInterrupt *interrupt, VtError *error) {
    VT_TRY(vt_table_guard_check(&decoder->guard, asked, slots.count, error));
    int64_t last = 0;
    for (size_t i = 0; i < slots.count; i++) {
        slots.frames[i] = slots.pending[i] = asked[i];
        last = VT_MAX(last, asked[i]);
    }
    VT_TRY(vt_audit_before_read(&decoder->guard.audit, (int32_t)last, error));
    if (slots.damaged)
        memset(slots.damaged, false, slots.count);
    request.conceals = decoder->on_error == VT_ON_ERROR_CONCEAL && !only_describes(&request);
    request.may_withhold = decoder->on_error == VT_ON_ERROR_RAISE && !only_describes(&request);
    if (!decoder->picture.pixel_format && (only_describes(&request) || has_one_kind_of_picture(decoder)))
        request.info = &decoder->picture;
    for (bool finished = false; !finished;)
        VT_TRY(decode_round(decoder, request, slots, &finished, interrupt, error));
    return VT_OK;
}

/* Replaces a table that has been contradicted, and with it all that was learned from it. */
static VtStatus switch_to_scan(VtDecoder *decoder, const VtInterrupt *interrupt, VtError *error) {
    VT_TRY(vt_table_guard_rescan(&decoder->guard, interrupt, error));
    vt_substitutes_clear(&decoder->substitutes);
    vt_gpu_backend_drop_decoders(&decoder->gpu_backend);
    vt_worker_pool_clear(&decoder->pool);
    decoder->pool = vt_worker_pool(&decoder->stream, decoder->guard.scanned, &decoder->counters,
                                   decoder->pool.thread_budget);
    return VT_OK;
}

static VtStatus decode_frames(VtDecoder *decoder, VtRequest request, Slots slots,
                              const VtInterrupt *interrupt, VtError *error) {
    if (!decoder->container)
        return vt_fail(error, VT_ERROR_ARGUMENT, "the decoder is closed");
    int64_t *asked = vt_array_new(2 * slots.count, sizeof *asked);
    if (!asked)
        return vt_fail_memory(error);
    slots.pending = asked + slots.count;
    for (size_t i = 0; i < slots.count; i++)
        asked[i] = slots.frames[i];
    VtStatus status = fill_slots(decoder, request, asked, slots, interrupt, error);
    if (status == VT_ERROR_INDEX) {
        status = switch_to_scan(decoder, interrupt, error);
        if (status == VT_OK)
            status = fill_slots(decoder, request, asked, slots, interrupt, error);
    }
    free(asked);
    VT_TRY(vt_index_check_pages(decoder->index, error));
    /* If the file was replaced, its new bytes may have passed for frames or for damage. A table is the only
     * kind of index that has no hashes to notice that. */
    if (decoder->index->header.method == VT_METHOD_TABLE && (status == VT_OK || status == VT_ERROR_DECODE))
        VT_TRY(vt_source_check_unchanged(decoder->container->source, error));
    /* The file opened, so a codec that will not start is a failure to decode. */
    if (status == VT_ERROR_OPEN)
        status = error->status = VT_ERROR_DECODE;
    return status;
}

/* ---- Reading ---- */

VtStatus vt_decoder_picture_info(VtDecoder *decoder, VtPictureInfo *info, VtAccessHint hint,
                                 const VtInterrupt *interrupt, VtError *error) {
    VT_TRY(lock_decoder(decoder, interrupt, error));
    int64_t first = 0;
    VtRequest request = {.hint = hint};
    VtStatus status = decoder->picture.pixel_format
                          ? VT_OK
                          : decode_frames(decoder, request, (Slots){1, &first}, interrupt, error);
    *info = decoder->picture;
    vt_call_unlock(&decoder->lock);
    return status;
}

static VtStatus check_frames(const VtDecoder *decoder, const int64_t *frames, size_t count, VtError *error) {
    for (size_t i = 0; i < count; i++)
        if (frames[i] < 0 || frames[i] >= decoder->index->header.frame_count)
            return vt_fail(error, VT_ERROR_ARGUMENT, "there is no frame %" PRId64, frames[i]);
    return VT_OK;
}

static VtStatus decode_for_gpu(VtDecoder *decoder, VtRequest request, Slots slots, VtHwaccel hwaccel,
                               const VtInterrupt *interrupt, VtError *error) {
    decoder->uses_nvdec = hwaccel == VT_HWACCEL_NVDEC;
    VT_TRY(vt_launcher_begin(&decoder->gpu_backend.launcher, request.batch->queue, slots.count, error));
    request.launcher = decoder->gpu_backend.launcher;
    VtStatus status = decode_frames(decoder, request, slots, interrupt, error);
    return vt_launcher_end(request.launcher, status, error);
}

VtStatus vt_decoder_read(VtDecoder *decoder, int64_t *frames, const VtBatch *batch, VtReadOptions options,
                         const VtInterrupt *interrupt, VtError *error) {
    size_t count = batch->clip_count * batch->frames_per_clip;
    VT_TRY(vt_batch_check(batch, decoder->stream.info.width, decoder->stream.info.height, error));
    VT_TRY(check_frames(decoder, frames, count, error));
    VT_TRY(lock_decoder(decoder, interrupt, error));
    VtRequest request = {.batch = batch, .hint = options.hint};
    Slots slots = {count, frames, options.damaged};
    VtStatus status = batch->queue.gpu
                          ? decode_for_gpu(decoder, request, slots, options.hwaccel, interrupt, error)
                          : decode_frames(decoder, request, slots, interrupt, error);
    vt_call_unlock(&decoder->lock);
    return status;
}

VtStatus vt_decoder_read_raw(VtDecoder *decoder, int64_t *frames, size_t count, VtRawFrame **raw,
                             VtAccessHint hint, const VtInterrupt *interrupt, VtError *error) {
    for (size_t i = 0; i < count; i++)
        raw[i] = NULL;
    VT_TRY(check_frames(decoder, frames, count, error));
    VT_TRY(lock_decoder(decoder, interrupt, error));
    VtStatus status = decode_frames(decoder, (VtRequest){.raw = raw, .hint = hint}, (Slots){count, frames},
                                    interrupt, error);
    vt_call_unlock(&decoder->lock);
    for (size_t i = 0; i < count && status != VT_OK; i++) {
        vt_raw_frame_free(raw[i]);
        raw[i] = NULL;
    }
    return status;
}
