/* A fast checksum that guards against accidents, not against attacks. Saved indexes contain its values, so it
 * must never change. */
#ifndef VT_BASE_HASH_H
#define VT_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

/* Chain calls by passing the last result as `seed`. */
uint64_t vt_hash(uint64_t seed, const void *data, size_t size);

#endif
