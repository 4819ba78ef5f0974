#include "access/decoder/gpu_backend.h"

#include "base/error.h"
#include "media/codec/nvdec.h"

/* Refuses, with a VT_ERROR_OPEN, a stream that is known to be unfit for NVDEC before anything is decoded. */
static VtStatus check_stream(const VtVideoStream *stream, const VtIndex *index, VtError *error) {
    VT_TRY(vt_nvdec_check_codec(stream->parameters->codec_id, error));
    if (index->header.method == VT_METHOD_COUNTED)
        return vt_fail(error, VT_ERROR_OPEN,
                       "this file's frames can be told apart only by their pixels, on the CPU");
    if (index->all_packet_flags & VT_PACKET_JOIN)
        return vt_fail(error, VT_ERROR_OPEN, "NVDEC is not used for a stream whose format may change");
    if (vt_crop_is_set(stream->crop))
        return vt_fail(error, VT_ERROR_OPEN, "NVDEC is not used for pictures that the container crops");
    const AVCodec *ignored;
    VtCodecConfig config = vt_indexed_codec_config(stream, index);
    return vt_nvdec_find(&ignored, &config, error);
}

static void clear_pool(VtWorkerPool *pool) {
    if (!pool->gpu)
        return;
    int mode = vt_gpu_ignore_captures();
    vt_worker_pool_clear(pool);
    vt_gpu_heed_captures(mode);
    pool->gpu = NULL;
}

void vt_gpu_backend_drop_decoders(VtGpuBackend *backend) {
    for (int i = 0; i < backend->pool.worker_count; i++)
        backend->pool.workers[i]->gop.is_stale = true;
    clear_pool(&backend->pool);
}

static VtStatus decode(VtGpuBackend *backend, const VtWorkerPool *cpu, const VtRequest *request,
                       const VtInterrupt *interrupt, VtError *error) {
    const VtGpu *gpu = request->batch->queue.gpu;
    if (backend->pool.gpu != gpu) {
        VT_TRY(check_stream(cpu->stream, cpu->index, error));
        clear_pool(&backend->pool);
        backend->pool = vt_worker_pool(cpu->stream, cpu->index, cpu->counters, cpu->thread_budget);
        backend->pool.gpu = gpu;
    }
    int mode = vt_gpu_ignore_captures();
    VtStatus status = vt_worker_pool_decode(&backend->pool, request, interrupt, error);
    vt_gpu_heed_captures(mode);
    return status;
}

VtStatus vt_gpu_backend_decode(VtGpuBackend *backend, const VtWorkerPool *cpu, const VtRequest *request,
                               const VtInterrupt *interrupt, VtError *error) {
    VtStatus status = decode(backend, cpu, request, interrupt, error);
    if (status != VT_ERROR_OPEN)
        return status;
    vt_gpu_backend_drop_decoders(backend);
    VtError cause = *error;
    return vt_fail(error, VT_ERROR_DEVICE, "%.180s. With hwaccel='auto' the CPU would decode", cause.message);
}

void vt_gpu_backend_clear(VtGpuBackend *backend) {
    clear_pool(&backend->pool);
    vt_launcher_free(backend->launcher);
    backend->launcher = NULL;
}
