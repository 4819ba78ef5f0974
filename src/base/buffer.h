/* Reference-counted memory for results and decoded frames. It is 64-byte aligned, and any thread may release
 * it. */
#ifndef VT_BASE_BUFFER_H
#define VT_BASE_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct VtBuffer VtBuffer;

/* Returns NULL when out of memory. */
VtBuffer *vt_buffer_new(size_t size);
VtBuffer *vt_buffer_retain(VtBuffer *buffer);
void vt_buffer_release(VtBuffer *buffer);
uint8_t *vt_buffer_data(const VtBuffer *buffer);
/* Returns true if the buffer's pages came straight from the system and have not been touched yet. */
bool vt_buffer_is_fresh(const VtBuffer *buffer);

/* Lets the pool hold this many more bytes, or with a negative number gives them back. A forked child begins
 * with none, and a pool that is turned off stays so. */
void vt_buffer_widen_pool(ptrdiff_t bytes);

#endif
