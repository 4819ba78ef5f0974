/* Which crew decodes for a GPU: NVDEC's, or else the CPU's, whose planes are uploaded. */
#ifndef VT_ACCESS_DECODER_GPU_BACKEND_H
#define VT_ACCESS_DECODER_GPU_BACKEND_H

#include "access/decoder/worker_pool.h"

/* Zero to begin. */
typedef struct VtGpuBackend {
    VtWorkerPool pool;
    VtError refusal; /* once NVDEC has turned the stream down, it is not asked again unless it is forced */
    VtLauncher *launcher;
} VtGpuBackend;

/* As vt_worker_pool_decode does, for an order whose batch is on a GPU. `report` learns how. */
VtStatus vt_gpu_backend_decode(VtGpuBackend *backend, VtWorkerPool *cpu, VtRequest request, VtHwaccel hwaccel,
                               VtBackendReport *report, const VtInterrupt *interrupt, VtError *error);
void vt_gpu_backend_clear(VtGpuBackend *backend);

#endif
