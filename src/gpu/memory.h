/* Note: memory and streams.
 *
 * Work goes on the caller's stream, as an operation of torch's does. Each block of memory knows the streams
 * that have used it. A stream that joins them first waits for the others, and when the block is released it
 * is reused only once all of them have done what they held then.
 *
 * A stream that is not known to live for ever (it is neither ours, nor a default one, nor torch's) is not
 * remembered, as its handle could dangle. Then the whole device is waited for in its place.
 *
 * Allocating and freeing stall the GPU, so released blocks wait in a pool, of at most VIDTENSOR_CUDA_POOL_MB
 * megabytes on each device (1024 unless set), and an eighth of that in pinned memory. When that is full of
 * blocks still in use, the host waits, and so it never runs far ahead of the GPU. */
#ifndef VT_GPU_MEMORY_H
#define VT_GPU_MEMORY_H

#include "gpu/driver.h"

/* Host memory that the GPU can read while the host goes on. */
VtStatus vt_gpu_memory_new_pinned(VtGpuMemory **memory, const VtGpu *gpu, size_t size, VtError *error);
/* Notes that the stream uses it, where the caller has seen to the order. */
VtStatus vt_gpu_memory_record_stream(VtGpuMemory *memory, CUstream stream, VtError *error);

#endif
