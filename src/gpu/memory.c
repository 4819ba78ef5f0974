#include "gpu/memory.h"

#include "base/sync.h"
#include "base/util.h"

enum { MAX_STREAMS = 4, MIN_BLOCK_BYTES = 512, DEFAULT_POOL_MB = 1024, PINNED_SHARE = 8 };

struct VtGpuMemory {
    atomic_size_t references;
    const VtGpu *gpu;
    uint8_t *data;
    size_t size;
    bool is_pinned;
    void (*release_owner)(void *owner); /* This is set only for borrowed memory. */
    void *owner;

    pthread_mutex_t mutex; /* It guards the list of streams. */
    CUstream streams[MAX_STREAMS];
    int stream_count;
    bool has_unknown_users;

    /* While the block is in the pool, it has an event for each stream that used it. */
    CUevent events[MAX_STREAMS];
    VtGpuMemory *next;
};

/* ---- The pool ---- */

/* The global lock guards the pools. Their blocks are ordered from oldest to newest. */
typedef struct Pool {
    VtGpuMemory *first, *last;
    size_t bytes;
} Pool;

/* A block is deferred if one of its streams was being captured when it was released. */
typedef enum Kind { ON_DEVICE, PINNED, DEFERRED, KIND_COUNT } Kind;

static Pool pools[VT_MAX_GPUS][KIND_COUNT];
static void (*_Atomic reclaimer)(void);

void vt_gpu_set_reclaimer(void (*reclaim)(void)) { reclaimer = reclaim; }

size_t vt_gpu_pool_bytes(void) {
    return vt_megabytes_from_environment("VIDTENSOR_CUDA_POOL_MB", DEFAULT_POOL_MB);
}

static size_t pool_limit(bool is_pinned) { return vt_gpu_pool_bytes() / (is_pinned ? PINNED_SHARE : 1); }

/* Takes the oldest block of this size. With a size of 0, it takes the oldest of all, but only if the pool
 * holds more than `limit` bytes. */
static VtGpuMemory *pool_take(Pool *pool, size_t size, size_t limit) {
    vt_global_lock();
    VtGpuMemory *before = NULL, *block = size || pool->bytes > limit ? pool->first : NULL;
    for (; block && size && block->size != size; block = block->next)
        before = block;
    if (block) {
        *(before ? &before->next : &pool->first) = block->next;
        pool->last = block == pool->last ? before : pool->last;
        pool->bytes -= block->size;
    }
    vt_global_unlock();
    return block;
}

typedef enum Age { AS_NEWEST, AS_OLDEST } Age;

static void pool_put(Pool *pool, VtGpuMemory *block, Age age) {
    bool as_oldest = age == AS_OLDEST;
    vt_global_lock();
    block->next = as_oldest ? pool->first : NULL;
    *(as_oldest || !pool->last ? &pool->first : &pool->last->next) = block;
    pool->last = block->next ? pool->last : block;
    pool->bytes += block->size;
    vt_global_unlock();
}

/* Returns 0 if the block is idle, VT_CU_NOT_READY if it is busy, or else the driver's error. */
static int query(const VtGpuMemory *block) {
    int result = 0;
    for (int i = 0; i < block->stream_count && result == 0; i++)
        result = VT_CU_RESULT(block->gpu, cuEventQuery, block->events[i]);
    return result;
}

static int wait_until_idle(VtGpuMemory *block) {
    int result = 0;
    for (int i = 0; i < block->stream_count && result == 0; i++)
        result = VT_CU_RESULT(block->gpu, cuEventSynchronize, block->events[i]);
    block->stream_count = result == 0 ? 0 : block->stream_count;
    return result;
}

static void destroy(VtGpuMemory *block) {
    wait_until_idle(block);
    for (int i = 0; i < MAX_STREAMS && block->events[i]; i++)
        VT_CU_RESULT(block->gpu, cuEventDestroy, block->events[i]);
    if (block->is_pinned)
        VT_CU_RESULT(block->gpu, cuMemFreeHost, block->data);
    else
        VT_CU_RESULT(block->gpu, cuMemFree, block->data);
    free(block);
}

static void pool_trim(Pool *pool, size_t limit) {
    for (VtGpuMemory *block; (block = pool_take(pool, 0, limit));)
        destroy(block);
}

static bool record_events(VtGpuMemory *block) {
    for (int i = 0; i < block->stream_count; i++)
        if ((!block->events[i] &&
             VT_CU_RESULT(block->gpu, cuEventCreate, &block->events[i], VT_CU_EVENT_UNTIMED)) ||
            VT_CU_RESULT(block->gpu, cuEventRecord, block->events[i], block->streams[i]))
            return false;
    return true;
}

/* Returns false if the block had to be deferred. */
static bool give_to_pool(VtGpuMemory *block) {
    Pool *own = pools[block->gpu->number];
    for (int i = 0; i < block->stream_count; i++) {
        if (vt_gpu_is_capturing(block->gpu, block->streams[i])) {
            pool_put(&own[DEFERRED], block, AS_NEWEST);
            return false;
        }
    }
    if (block->has_unknown_users || !record_events(block)) {
        VT_CU_RESULT(block->gpu, cuCtxSynchronize, );
        block->stream_count = 0;
        block->has_unknown_users = false;
    }
    Pool *pool = &own[block->is_pinned ? PINNED : ON_DEVICE];
    size_t limit = pool_limit(block->is_pinned);
    pool_put(pool, block, block->size > limit ? AS_OLDEST : AS_NEWEST);
    pool_trim(pool, limit);
    return true;
}

static void retry_deferred(int number) {
    for (bool goes_on = true; goes_on;) {
        VtGpuMemory *block = pool_take(&pools[number][DEFERRED], 0, 0);
        goes_on = block && give_to_pool(block);
    }
}

void vt_gpu_empty_pools(void) {
    for (int number = 0; number < VT_MAX_GPUS && !vt_gpu_is_forked(); number++) {
        retry_deferred(number);
        pool_trim(&pools[number][ON_DEVICE], 0);
        pool_trim(&pools[number][PINNED], 0);
    }
}

/* ---- Allocating and releasing ---- */

/* Rounds a size up by at most an eighth, so that nearly equal requests share blocks. */
static size_t size_class(size_t size) {
    size_t step = MIN_BLOCK_BYTES;
    while (step <= size / 16)
        step *= 2;
    return vt_round_up(VT_MAX(size, 1), step);
}

/* `*reused` is NULL unless the pool has a block for the purpose. */
static VtStatus reuse(VtGpuMemory **reused, Pool *pool, size_t size, size_t limit, VtError *error) {
    VtGpuMemory *block = pool_take(pool, size, 0);
    *reused = NULL;
    if (!block)
        return VT_OK;
    vt_global_lock();
    bool has_room = pool->bytes + 2 * size <= limit;
    vt_global_unlock();
    const VtGpu *gpu = block->gpu;
    int result = has_room ? query(block) : 0;
    if (result == 0)
        result = wait_until_idle(block);
    if (result == 0)
        *reused = block;
    else
        pool_put(pool, block, AS_OLDEST);
    return vt_gpu_check(gpu, result == VT_CU_NOT_READY ? 0 : result, "cuEventQuery", error);
}

static int ask_driver(VtGpuMemory *block) {
    return block->is_pinned ? VT_CU_RESULT(block->gpu, cuMemHostAlloc, (void **)&block->data, block->size, 0)
                            : VT_CU_RESULT(block->gpu, cuMemAlloc, (void **)&block->data, block->size);
}

static VtStatus allocate(VtGpuMemory **memory, const VtGpu *gpu, size_t size, Kind kind, VtError *error) {
    bool is_pinned = kind == PINNED;
    *memory = NULL;
    if (size > SIZE_MAX / 4 || vt_gpu_is_forked())
        return vt_gpu_check(gpu, VT_CU_OUT_OF_MEMORY, "cuMemAlloc", error);
    Pool *pool = &pools[gpu->number][kind];
    VtGpuMemory *block;
    retry_deferred(gpu->number);
    VT_TRY(reuse(&block, pool, size_class(size), pool_limit(is_pinned), error));
    if (!block) {
        block = malloc(sizeof *block);
        if (!block)
            return vt_fail_memory(error);
        *block = (VtGpuMemory){
            .gpu = gpu, .size = size_class(size), .is_pinned = is_pinned, .mutex = PTHREAD_MUTEX_INITIALIZER};
        int result = ask_driver(block);
        if (result == VT_CU_OUT_OF_MEMORY) {
            void (*reclaim)(void) = reclaimer;
            if (reclaim)
                reclaim();
            pool_trim(pool, 0);
            result = ask_driver(block);
        }
        if (result) {
            free(block);
            return vt_gpu_check(gpu, result, is_pinned ? "cuMemHostAlloc" : "cuMemAlloc", error);
        }
    }
    block->references = 1;
    *memory = block;
    return VT_OK;
}

VtStatus vt_gpu_memory_new(VtGpuMemory **memory, const VtGpu *gpu, size_t size, VtError *error) {
    return allocate(memory, gpu, size, ON_DEVICE, error);
}

VtStatus vt_gpu_memory_new_pinned(VtGpuMemory **memory, const VtGpu *gpu, size_t size, VtError *error) {
    return allocate(memory, gpu, size, PINNED, error);
}

VtGpuMemory *vt_gpu_memory_borrow(const VtGpu *gpu, uint8_t *data, void (*release_owner)(void *owner),
                                  void *owner) {
    VtGpuMemory *memory = malloc(sizeof *memory);
    if (memory)
        *memory = (VtGpuMemory){.references = 1,
                                .gpu = gpu,
                                .data = data,
                                .release_owner = release_owner,
                                .owner = owner,
                                .mutex = PTHREAD_MUTEX_INITIALIZER};
    return memory;
}

VtGpuMemory *vt_gpu_memory_retain(VtGpuMemory *memory) {
    memory->references++;
    return memory;
}

/* The owner knows only the stream that the memory was borrowed on, which is the first. So that stream waits
 * for the others. */
static void return_to_owner(VtGpuMemory *memory) {
    VtError ignored;
    if (memory->has_unknown_users)
        VT_CU_RESULT(memory->gpu, cuCtxSynchronize, );
    for (int i = 1; i < memory->stream_count; i++)
        vt_gpu_stream_wait(memory->gpu, memory->streams[i], memory->streams[0], &ignored);
    memory->release_owner(memory->owner);
    free(memory);
}

void vt_gpu_memory_release(VtGpuMemory *memory) {
    if (!memory || --memory->references > 0 || vt_gpu_is_forked())
        return;
    if (memory->release_owner)
        return_to_owner(memory);
    else
        give_to_pool(memory);
}

uint8_t *vt_gpu_memory_data(const VtGpuMemory *memory) { return memory->data; }

const VtGpu *vt_gpu_memory_gpu(const VtGpuMemory *memory) { return memory->gpu; }

/* ---- Streams ---- */

/* Call this with the block's mutex held. */
static void remember(VtGpuMemory *memory, CUstream stream) {
    for (int i = 0; i < memory->stream_count; i++)
        if (memory->streams[i] == stream)
            return;
    if (memory->stream_count < MAX_STREAMS)
        memory->streams[memory->stream_count++] = stream;
    else
        memory->has_unknown_users = true;
}

static VtStatus lock(VtGpuMemory *memory, VtError *error) {
    if (vt_gpu_is_forked())
        return VT_CU(memory->gpu, error, cuCtxSynchronize, ); /* This fails, and explains the fork. */
    pthread_mutex_lock(&memory->mutex);
    return VT_OK;
}

VtStatus vt_gpu_memory_record_stream(VtGpuMemory *memory, CUstream stream, VtError *error) {
    VT_TRY(lock(memory, error));
    remember(memory, stream);
    pthread_mutex_unlock(&memory->mutex);
    return VT_OK;
}

VtStatus vt_gpu_memory_begin_use(VtGpuMemory *memory, void *stream, VtStreamLifetime lifetime,
                                 VtError *error) {
    VT_TRY(lock(memory, error));
    VtStatus status = memory->has_unknown_users ? VT_CU(memory->gpu, error, cuCtxSynchronize, ) : VT_OK;
    for (int i = 0; i < memory->stream_count && stream && status == VT_OK; i++)
        status = vt_gpu_stream_wait(memory->gpu, memory->streams[i], stream, error);
    if (lifetime == VT_STREAM_PERMANENT)
        remember(memory, stream);
    else
        memory->has_unknown_users = true;
    pthread_mutex_unlock(&memory->mutex);
    return status;
}

VtStatus vt_gpu_memory_end_use(VtGpuMemory *memory, void *stream, VtError *error) {
    VT_TRY(lock(memory, error));
    VtStatus status =
        memory->has_unknown_users ? VT_CU(memory->gpu, error, cuStreamSynchronize, stream) : VT_OK;
    for (int i = 0; i < memory->stream_count && status == VT_OK; i++)
        status = vt_gpu_stream_wait(memory->gpu, stream, memory->streams[i], error);
    pthread_mutex_unlock(&memory->mutex);
    return status;
}

/* ---- Copies ---- */

static VtStatus upload(VtQueue queue, uint8_t *to, const uint8_t *from, size_t size, VtError *error) {
    VtGpuMemory *pinned;
    VT_TRY(vt_gpu_memory_new_pinned(&pinned, queue.gpu, size, error));
    memcpy(pinned->data, from, size);
    remember(pinned, queue.stream);
    VtStatus status = VT_CU(queue.gpu, error, cuMemcpyHtoDAsync, to, pinned->data, size, queue.stream);
    vt_gpu_memory_release(pinned);
    return status;
}

VtStatus vt_gpu_copy(VtQueue queue, VtDirection direction, uint8_t *to, const uint8_t *from, size_t size,
                     VtError *error) {
    if (size == 0)
        return VT_OK;
    VT_TRY(vt_gpu_check_not_capturing(queue.gpu, queue.stream, error));
    if (direction == VT_TO_GPU)
        return upload(queue, to, from, size, error);
    if (direction == VT_WITHIN_GPU)
        return VT_CU(queue.gpu, error, cuMemcpyDtoDAsync, to, from, size, queue.stream);
    VT_TRY(VT_CU(queue.gpu, error, cuMemcpyDtoHAsync, to, from, size, queue.stream));
    return VT_CU(queue.gpu, error, cuStreamSynchronize, queue.stream);
}
