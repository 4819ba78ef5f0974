#include "access/decoder/gpu_backend.h"

#include <stdio.h>

#include "base/error.h"
#include "media/codec/nvdec.h"

typedef enum Backend { CPU, NVDEC } Backend;

static void set_report(VtBackendReport *report, Backend used, const char *reason) {
    report->is_nvdec = used == NVDEC;
    (void)snprintf(report->reason, sizeof report->reason, "%.*s", (int)sizeof report->reason - 1, reason);
}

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

void vt_gpu_backend_drop_decoders(VtGpuBackend *backend) {
    for (int i = 0; i < backend->pool.worker_count; i++)
        backend->pool.workers[i]->gop.is_stale = true;
    vt_worker_pool_clear(&backend->pool);
    backend->pool.gpu = NULL;
}

static VtStatus try_nvdec(VtGpuBackend *backend, const VtWorkerPool *cpu, const VtRequest *request,
                          const VtInterrupt *interrupt, VtError *error) {
    const VtGpu *gpu = request->batch->queue.gpu;
    if (backend->pool.gpu != gpu) {
        VT_TRY(check_stream(cpu->stream, cpu->index, error));
        vt_worker_pool_clear(&backend->pool);
        backend->pool = vt_worker_pool(cpu->stream, cpu->index, cpu->counters, cpu->thread_budget);
        backend->pool.gpu = gpu;
    }
    VtStatus status = vt_worker_pool_decode(&backend->pool, request, interrupt, error);
    if (status == VT_ERROR_OPEN)
        vt_gpu_backend_drop_decoders(backend);
    return status;
}

static bool is_all_delivered(const VtRequest *request) {
    for (size_t i = 0; i < request->wanted->count; i++)
        if (request->outcomes[i] != VT_OUTCOME_DELIVERED)
            return false;
    return true;
}

VtStatus vt_gpu_backend_decode(VtGpuBackend *backend, VtWorkerPool *cpu, VtRequest request, VtHwaccel hwaccel,
                               VtBackendReport *report, const VtInterrupt *interrupt, VtError *error) {
    if (hwaccel == VT_HWACCEL_NVDEC) {
        set_report(report, NVDEC, "hwaccel='nvdec' was given");
        VtStatus status = try_nvdec(backend, cpu, &request, interrupt, error);
        if (status != VT_ERROR_OPEN)
            return status;
        VtError cause = *error;
        return vt_fail(error, VT_ERROR_DEVICE, "%.180s. With hwaccel='auto' the CPU would decode",
                       cause.message);
    }
    if (hwaccel == VT_HWACCEL_OFF) {
        set_report(report, CPU, "hwaccel='off' was given");
    } else if (backend->refusal.status != VT_OK) {
        set_report(report, CPU, backend->refusal.message);
    } else {
        request.skips_retries = true;
        VtStatus status = try_nvdec(backend, cpu, &request, interrupt, error);
        set_report(report, NVDEC, "NVDEC takes this video");
        if (status == VT_ERROR_OPEN)
            backend->refusal = *error;
        else if (status != VT_OK || is_all_delivered(&request))
            return status;
        set_report(report, CPU, status == VT_OK ? "some frames did not come out of NVDEC" : error->message);
        memset(request.outcomes, VT_OUTCOME_PENDING, request.wanted->count);
        request.skips_retries = false;
    }
    return vt_worker_pool_decode(cpu, &request, interrupt, error);
}

void vt_gpu_backend_clear(VtGpuBackend *backend) {
    vt_worker_pool_clear(&backend->pool);
    vt_launcher_free(backend->launcher);
    backend->launcher = NULL;
}
