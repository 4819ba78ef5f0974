/* Note: memory and streams.
 *
 * Work goes on the caller's stream, as an operation of torch's does. Each block of memory records the streams
 * that have used it. A new stream first waits for those. When the block is released, it is reused only after
 * all of them have finished the work that was queued at that moment.
 *
 * Our own streams, the default streams and torch's streams are permanent. Any other stream is not recorded,
 * because its handle could dangle. We wait for the whole device in its place.
 *
 * Allocating and freeing stall the GPU, so released blocks are kept in a pool. It holds at most
 * VIDTENSOR_CUDA_POOL_MB megabytes on each device, 1024 by default, and an eighth of that in pinned memory.
 * When the pool is full of blocks that are still in use, the host waits, and so it never runs far ahead of
 * the GPU. */
#ifndef VT_GPU_MEMORY_H
#define VT_GPU_MEMORY_H

#include "gpu/driver.h"

/* It is reference counted, and any thread may release it. */
typedef struct VtGpuMemory VtGpuMemory;

/* Where a picture's pixels are. An NVDEC surface is on the GPU too, but is valid only until its decoder
 * continues, and only for work on that decoder's own stream. */
typedef struct VtResidence {
    enum { VT_ON_HOST, VT_ON_GPU, VT_ON_SURFACE } place;
    CUstream surface_stream;
} VtResidence;

VtStatus vt_gpu_memory_new(VtGpuMemory **memory, const VtGpu *gpu, size_t size, VtError *error);
/* Allocates pinned host memory, which the GPU can read while the host continues. */
VtStatus vt_gpu_memory_new_pinned(VtGpuMemory **memory, const VtGpu *gpu, size_t size, VtError *error);
/* Wraps another library's memory. The last release calls `release_owner`. Returns NULL when out of memory. */
VtGpuMemory *vt_gpu_memory_borrow(const VtGpu *gpu, uint8_t *data, void (*release_owner)(void *owner),
                                  void *owner);
VtGpuMemory *vt_gpu_memory_retain(VtGpuMemory *memory);
void vt_gpu_memory_release(VtGpuMemory *memory);
uint8_t *vt_gpu_memory_data(const VtGpuMemory *memory);
const VtGpu *vt_gpu_memory_gpu(const VtGpuMemory *memory);

typedef enum VtStreamLifetime { VT_STREAM_TEMPORARY, VT_STREAM_PERMANENT } VtStreamLifetime;

/* Makes the stream wait for the memory's other users. A user who synchronizes by itself passes NULL. */
VtStatus vt_gpu_memory_begin_use(VtGpuMemory *memory, void *stream, VtStreamLifetime lifetime,
                                 VtError *error);
/* Makes the memory's other users wait for the stream. */
VtStatus vt_gpu_memory_end_use(VtGpuMemory *memory, void *stream, VtError *error);
/* Records that the stream uses the memory, without any waiting. The caller has ordered the streams already.
 */
VtStatus vt_gpu_memory_record_stream(VtGpuMemory *memory, CUstream stream, VtError *error);

/* Returns how many bytes the pool of each GPU may hold. */
size_t vt_gpu_pool_bytes(void);
/* Returns all pooled memory to the driver. */
void vt_gpu_empty_pools(void);
/* When the driver is out of memory, `reclaim` is called before the allocation is tried again. With it, a
 * higher layer frees the GPU memory that it caches. There is one such function for the process. */
void vt_gpu_set_reclaimer(void (*reclaim)(void));

typedef enum VtDirection { VT_TO_GPU, VT_WITHIN_GPU, VT_FROM_GPU } VtDirection;
/* When this returns, the host's side of the copy is no longer in use. */
VtStatus vt_gpu_copy(VtQueue queue, VtDirection direction, uint8_t *to, const uint8_t *from, size_t size,
                     VtError *error);

#endif
