/* Small arithmetic and growable arrays. */
#ifndef VT_BASE_UTIL_H
#define VT_BASE_UTIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define VT_MIN(a, b) ((a) < (b) ? (a) : (b))
#define VT_MAX(a, b) ((a) > (b) ? (a) : (b))
#define VT_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline size_t vt_round_up(size_t value, size_t multiple) {
    return (value + multiple - 1) / multiple * multiple;
}

static inline int vt_subsampled(int size, int log2) { return (size + (1 << log2) - 1) >> log2; }

/* Zeroed, and never NULL merely because it is empty. */
static inline void *vt_array_new(size_t count, size_t item_size) {
    return calloc(VT_MAX(count, 1), item_size);
}

/* Returns `items` with room for `count` of them, or NULL with `items` untouched. */
static inline void *vt_array_reserve(void *items, size_t *capacity, size_t count, size_t item_size) {
    if (items && count <= *capacity)
        return items;
    size_t larger = VT_MAX(count, *capacity * 2 + 16);
    void *moved = realloc(items, larger * item_size);
    if (moved)
        *capacity = larger;
    return moved;
}

#endif
