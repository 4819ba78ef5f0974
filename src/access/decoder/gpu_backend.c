#include "access/decoder/gpu_backend.h"

#include <stdio.h>

#include "base/error.h"
#include "media/codec/nvdec.h"

static void note(VtBackendReport *backend, bool is_nvdec, const char *reason) {
    backend->is_nvdec = is_nvdec;
    (void)snprintf(backend->reason, sizeof backend->reason, "%.*s", (int)sizeof backend->reason - 1, reason);
}

static VtStatus try_nvdec(VtGpuBackend *gpu_backend, const VtWorkerPool *cpu, const VtRequest *request,
                          const VtInterrupt *interrupt, VtError *error) {
    const VtGpu *gpu = request->batch->queue.gpu;
    if (gpu_backend->pool.gpu != gpu) {
        const AVCodec *ignored;
        VT_TRY(vt_nvdec_find(&ignored, cpu->stream, cpu->index, error));
        vt_worker_pool_clear(&gpu_backend->pool);
        gpu_backend->pool = (VtWorkerPool){cpu->stream, cpu->index, cpu->thread_budget, gpu};
    }
    VtStatus status = vt_worker_pool_decode(&gpu_backend->pool, request, interrupt, error);
    if (status == VT_ERROR_OPEN) {
        for (int i = 0; i < gpu_backend->pool.worker_count; i++)
            gpu_backend->pool.workers[i]->gop.stale = true;
        vt_worker_pool_clear(&gpu_backend->pool);
    }
    return status;
}

static bool is_all_delivered(const VtRequest *request) {
    for (size_t i = 0; i < request->wanted->count; i++)
        if (request->outcomes[i] != VT_OUTCOME_DELIVERED)
            return false;
    return true;
}

VtStatus vt_gpu_backend_decode(VtGpuBackend *gpu_backend, VtWorkerPool *cpu, VtRequest request,
                               VtHwaccel hwaccel, VtBackendReport *backend, const VtInterrupt *interrupt,
                               VtError *error) {
    if (hwaccel == VT_HWACCEL_NVDEC) {
        note(backend, true, "hwaccel='nvdec' was given");
        VtStatus status = try_nvdec(gpu_backend, cpu, &request, interrupt, error);
        if (status != VT_ERROR_OPEN)
            return status;
        VtError cause = *error;
        return vt_fail(error, VT_ERROR_DEVICE, "%.180s. With hwaccel='auto' the CPU would decode",
                       cause.message);
    }
    if (hwaccel == VT_HWACCEL_OFF) {
        note(backend, false, "hwaccel='off' was given");
    } else if (gpu_backend->refusal.status != VT_OK) {
        note(backend, false, gpu_backend->refusal.message);
    } else {
        request.skips_retries = true;
        VtStatus status = try_nvdec(gpu_backend, cpu, &request, interrupt, error);
        note(backend, true, "NVDEC takes this video");
        if (status == VT_ERROR_OPEN)
            gpu_backend->refusal = *error;
        else if (status != VT_OK || is_all_delivered(&request))
            return status;
        note(backend, false, status == VT_OK ? "some frames did not come out of NVDEC" : error->message);
        memset(request.outcomes, VT_OUTCOME_PENDING, request.wanted->count);
        request.skips_retries = false;
    }
    return vt_worker_pool_decode(cpu, &request, interrupt, error);
}

void vt_gpu_backend_clear(VtGpuBackend *gpu_backend) {
    vt_worker_pool_clear(&gpu_backend->pool);
    vt_launcher_free(gpu_backend->launcher);
    gpu_backend->launcher = NULL;
}
