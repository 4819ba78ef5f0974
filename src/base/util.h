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

/* Divides a size by 2^log2, and rounds up. */
static inline int vt_subsampled(int size, int log2) { return (size + (1 << log2) - 1) >> log2; }

/* Allocates a zeroed array. It returns NULL only when out of memory, even for a count of 0. */
static inline void *vt_array_new(size_t count, size_t item_size) {
    return calloc(VT_MAX(count, 1), item_size);
}

/* Returns `items`, perhaps moved, with room for `count` of them. When out of memory, it returns NULL and
 * leaves `items` as it was. */
static inline void *vt_array_reserve(void *items, size_t *capacity, size_t count, size_t item_size) {
    if (items && count <= *capacity)
        return items;
    size_t larger = VT_MAX(count, *capacity * 2 + 16);
    void *moved = realloc(items, larger * item_size);
    if (moved)
        *capacity = larger;
    return moved;
}

/* Returns the size in bytes that an environment variable gives in megabytes, or the default if it is not set.
 */
static inline size_t vt_megabytes_from_environment(const char *name, long default_megabytes) {
    enum { MAX_MEGABYTES = 1 << 20, LOG2_MEGABYTE = 20 };
    const char *setting = getenv(name);
    long megabytes = setting ? strtol(setting, NULL, 10) : default_megabytes;
    return (size_t)VT_MIN(VT_MAX(megabytes, 0), MAX_MEGABYTES) << LOG2_MEGABYTE;
}

#endif
