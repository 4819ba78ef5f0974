#include "media/codec/nvdec_pool.h"

#include <libavutil/hwcontext.h>
#include <libavutil/imgutils.h>

#include "base/hash.h"
#include "base/sync.h"
#include "base/util.h"
#include "gpu/memory.h"
#include "media/codec/nvdec.h"

enum { POOL_SLOTS = 256, DEFAULT_POOL_SIZE = 20 };
/* Beside its surfaces, a decoder has buffers for the bitstream and for motion vectors. */
enum { OVERHEAD_BYTES = 16 << 20, PITCH_BYTES = 512 };
/* These surfaces are for the picture that is being decoded, and the one that is being output. */
enum { BUSY_SURFACES = 2 };

typedef struct PooledDecoder {
    AVCodecContext *context;
    int64_t note;
    uint64_t key;
    int gpu, surfaces;
    size_t bytes;
} PooledDecoder;

/* The global lock guards the pool. Its decoders are ordered from oldest to newest. */
static PooledDecoder pool[POOL_SLOTS];
static size_t pool_count, bytes_on[VT_MAX_GPUS];
static atomic_int pool_size = DEFAULT_POOL_SIZE;

/* Hashes all that a context keeps from one stream to the next, and all that would make FFmpeg replace its
 * hardware decoder. */
static uint64_t key_of(const VtCodecConfig *config) {
    const AVCodecParameters *parameters = config->parameters;
    enum AVCodecID codec = parameters->codec_id;
    bool has_parameter_sets = codec == AV_CODEC_ID_H264 || codec == AV_CODEC_ID_HEVC;
    bool has_start_codes =
        has_parameter_sets && (parameters->extradata_size == 0 || parameters->extradata[0] == 0);
    int64_t fields[] = {config->gpu->number,
                        codec,
                        has_start_codes,
                        parameters->width,
                        parameters->height,
                        parameters->color_space,
                        parameters->color_range,
                        parameters->color_trc,
                        parameters->color_primaries,
                        config->preferred_transfer,
                        config->width,
                        config->height,
                        config->format_hash,
                        config->max_pixels};
    uint64_t key = vt_hash(0, fields, sizeof fields);
    if (parameters->extradata_size == 0 || (has_parameter_sets && !has_start_codes))
        return key;
    return vt_hash(key, parameters->extradata, (size_t)parameters->extradata_size);
}

/* FFmpeg asks for as many surfaces to output into as to decode into. */
static size_t estimated_bytes(const AVHWFramesContext *frames) {
    int bytes = av_image_get_buffer_size(frames->sw_format, frames->width, frames->height, PITCH_BYTES);
    return OVERHEAD_BYTES + 2 * (size_t)frames->initial_pool_size * (size_t)VT_MAX(bytes, 0);
}

static PooledDecoder pool_remove(size_t slot) {
    PooledDecoder pooled = pool[slot];
    memmove(pool + slot, pool + slot + 1, (--pool_count - slot) * sizeof pooled);
    bytes_on[pooled.gpu] -= pooled.bytes;
    return pooled;
}

static void free_context(AVCodecContext *context) {
    int mode = vt_gpu_ignore_captures();
    avcodec_free_context(&context);
    vt_gpu_heed_captures(mode);
}

static void pool_trim(size_t most) {
    size_t most_bytes = vt_gpu_pool_bytes();
    while (!vt_gpu_is_forked()) {
        PooledDecoder surplus = {0};
        vt_global_lock();
        for (size_t slot = 0; slot < pool_count && !surplus.context; slot++)
            if (pool_count > most || bytes_on[pool[slot].gpu] > most_bytes)
                surplus = pool_remove(slot);
        vt_global_unlock();
        if (!surplus.context)
            return;
        free_context(surplus.context);
    }
}

void vt_nvdec_pool_put(AVCodecContext *context, const VtCodecConfig *config, int64_t note) {
    VtError refusal;
    const AVHWFramesContext *frames = context->hw_frames_ctx ? (void *)context->hw_frames_ctx->data : NULL;
    bool is_kept = frames && vt_nvdec_check(context, NULL, &refusal) == VT_OK;
    if (is_kept) {
        PooledDecoder pooled = {context,
                                note,
                                key_of(config),
                                config->gpu->number,
                                frames->initial_pool_size,
                                estimated_bytes(frames)};
        vt_gpu_set_reclaimer(vt_nvdec_empty_pool);
        vt_global_lock();
        is_kept = pool_count < POOL_SLOTS;
        if (is_kept) {
            pool[pool_count++] = pooled;
            bytes_on[pooled.gpu] += pooled.bytes;
        }
        vt_global_unlock();
    }
    if (!is_kept)
        free_context(context);
    pool_trim((size_t)pool_size);
}

AVCodecContext *vt_nvdec_pool_take(const VtCodecConfig *config, int64_t *note) {
    uint64_t key = key_of(config);
    int surfaces = config->reference_frames + config->reorder_depth + BUSY_SURFACES + VT_NVDEC_SPARE_SURFACES;
    bool is_h264 = config->parameters->codec_id == AV_CODEC_ID_H264;
    PooledDecoder found = {0};
    vt_global_lock();
    for (size_t slot = pool_count; slot-- > 0 && !found.context;)
        if (pool[slot].key == key && (!is_h264 || pool[slot].surfaces >= surfaces))
            found = pool_remove(slot);
    vt_global_unlock();
    if (found.context && is_h264)
        found.context->has_b_frames = config->reorder_depth;
    *note = found.note;
    return found.context;
}

void vt_nvdec_empty_pool(void) { pool_trim(0); }

int vt_nvdec_pool_size(int size) {
    if (size >= 0) {
        pool_size = size;
        pool_trim((size_t)size);
    }
    return pool_size;
}
