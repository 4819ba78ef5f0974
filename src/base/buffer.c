/* Note: memory.
 *
 * The first touch of a page can cost more than filling it. So large blocks are mapped on huge-page
 * boundaries, and released blocks are kept in a pool for the next request of about the same size. The pool
 * holds at most VIDTENSOR_POOL_MB megabytes, which is 256 by default, and what running loaders have asked
 * for. When it is full, the oldest block is
 * freed first. */
#include "base/buffer.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/sync.h"
#include "base/util.h"

enum {
    ALIGNMENT = 64,
    MIN_MAPPED_BYTES = 64 << 10,
    HUGE_PAGE = 2 << 20,
    POOL_SLOTS = 1024,
    DEFAULT_POOL_MB = 256
};

typedef struct Block {
    uint8_t *data;
    size_t mapped_size; /* It is 0 for a block from the heap. */
} Block;

struct VtBuffer {
    atomic_size_t references;
    Block block;
    bool fresh;
};

/* The global lock guards the pool. Its blocks are ordered from oldest to newest. */
static struct {
    Block blocks[POOL_SLOTS];
    size_t count, bytes, limit, widening;
    unsigned generation;
    bool ready;
} pool;

static Block pool_remove(size_t slot) {
    Block block = pool.blocks[slot];
    pool.count--;
    pool.bytes -= block.mapped_size;
    memmove(pool.blocks + slot, pool.blocks + slot + 1, (pool.count - slot) * sizeof block);
    return block;
}

static void pool_lock(void) {
    vt_global_lock();
    if (!pool.ready) {
        pool.limit = vt_megabytes_from_environment("VIDTENSOR_POOL_MB", DEFAULT_POOL_MB);
        pool.ready = true;
    }
    /* A forked child empties the pool. It would have to copy its parent's pages before writing to them, and
     * new pages are faster than that. */
    while (pool.generation != vt_fork_generation() && pool.count) {
        Block block = pool_remove(0);
        munmap(block.data, block.mapped_size);
    }
    if (pool.generation != vt_fork_generation())
        pool.widening = 0;
    pool.generation = vt_fork_generation();
}

/* Takes the newest block that fits and is at most an eighth too large. */
static Block pool_take(size_t size) {
    Block block = {0};
    pool_lock();
    for (size_t slot = pool.count; slot-- > 0 && !block.data;) {
        size_t held = pool.blocks[slot].mapped_size;
        if (held >= size && held - size <= size / 8)
            block = pool_remove(slot);
    }
    vt_global_unlock();
    return block;
}

/* Adds the block, if there is one, and frees what no longer fits. */
static void pool_give(Block block) {
    Block leaving[POOL_SLOTS];
    size_t count = 0;
    pool_lock();
    size_t limit = pool.limit ? pool.limit + pool.widening : 0;
    if (block.mapped_size > limit) {
        leaving[count++] = block;
    } else {
        while (pool.count == POOL_SLOTS || pool.bytes + block.mapped_size > limit)
            leaving[count++] = pool_remove(0);
        if (block.data)
            pool.blocks[pool.count++] = block;
        pool.bytes += block.mapped_size;
    }
    vt_global_unlock();
    for (size_t i = 0; i < count; i++)
        munmap(leaving[i].data, leaving[i].mapped_size);
}

void vt_buffer_widen_pool(ptrdiff_t bytes) {
    pool_lock();
    pool.widening = (size_t)VT_MAX((ptrdiff_t)pool.widening + bytes, 0);
    vt_global_unlock();
    pool_give((Block){0});
}

static Block map_block(size_t size) {
    size_t slack = size >= HUGE_PAGE ? HUGE_PAGE : 0;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS;
#ifdef MAP_POPULATE
    flags |= slack ? 0 : MAP_POPULATE; /* One call is cheaper than a fault for each page. */
#endif
    uint8_t *start = mmap(NULL, size + slack, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (start == MAP_FAILED)
        return (Block){0};
    if (slack) {
        size_t head = vt_round_up((uintptr_t)start, HUGE_PAGE) - (uintptr_t)start;
        if (head)
            munmap(start, head);
        start += head;
        munmap(start + size, slack - head);
#ifdef MADV_HUGEPAGE
        madvise(start, size, MADV_HUGEPAGE);
#endif
    }
    return (Block){start, size};
}

/* AddressSanitizer guards only what comes from the heap. */
static bool should_map(size_t size) {
#ifdef VT_SANITIZE
    (void)size;
    return false;
#else
    return size >= MIN_MAPPED_BYTES;
#endif
}

VtBuffer *vt_buffer_new(size_t size) {
    VtBuffer *buffer = size < SIZE_MAX / 2 ? calloc(1, sizeof *buffer) : NULL;
    if (!buffer)
        return NULL;
    if (should_map(size)) {
        size = vt_round_up(size, (size_t)sysconf(_SC_PAGESIZE));
        buffer->block = pool_take(size);
        buffer->fresh = !buffer->block.data;
        if (buffer->fresh)
            buffer->block = map_block(size);
    } else {
        void *data;
        if (posix_memalign(&data, ALIGNMENT, VT_MAX(size, 1)) == 0)
            buffer->block.data = data;
    }
    if (!buffer->block.data) {
        free(buffer);
        return NULL;
    }
    atomic_init(&buffer->references, 1);
    return buffer;
}

VtBuffer *vt_buffer_retain(VtBuffer *buffer) {
    buffer->references++;
    return buffer;
}

void vt_buffer_release(VtBuffer *buffer) {
    if (!buffer || --buffer->references > 0)
        return;
    if (buffer->block.mapped_size)
        pool_give(buffer->block);
    else
        free(buffer->block.data);
    free(buffer);
}

uint8_t *vt_buffer_data(const VtBuffer *buffer) { return buffer->block.data; }

bool vt_buffer_is_fresh(const VtBuffer *buffer) { return buffer->fresh; }
