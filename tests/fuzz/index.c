/* libFuzzer: parses a saved index, and decodes with one that is accepted. An input is the index's length in
 * four bytes, the index, and the video. The checksum is repaired first, as otherwise nothing would get past
 * it. */
#include <stdlib.h>
#include <string.h>

#include "access/index/saved.h"
#include "base/hash.h"
#include "read_some.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

static size_t index_size_in(const uint8_t *data, size_t size) {
    uint32_t stated = 0;
    if (size >= sizeof stated)
        memcpy(&stated, data, sizeof stated);
    return stated && stated <= size - sizeof stated ? stated : 0;
}

/* Mutates only the index most of the time, so that it still matches its video. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    size_t index_size = index_size_in(data, size);
    if (!index_size || seed % 16 == 0)
        return LLVMFuzzerMutate(data, size, max_size);
    LLVMFuzzerMutate(data + 4, index_size, index_size);
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    size_t index_size = index_size_in(data, size);
    uint8_t *saved = index_size ? malloc(index_size) : NULL;
    if (!saved)
        return 0;
    memcpy(saved, data + 4, index_size);
    uint64_t checksum = 0;
    if (index_size >= sizeof checksum) {
        checksum = vt_hash(0, saved, index_size - sizeof checksum);
        memcpy(saved + index_size - sizeof checksum, &checksum, sizeof checksum);
    }
    VtIndex *index;
    VtError error;
    if (vt_index_load(&index, saved, index_size, &error) == VT_OK) {
        /* Pages are unpacked either all at once, or as they are used. */
        if (checksum >> 8 & 1)
            vt_index_verify(index, &error);
        read_some(data + 4 + index_size, size - 4 - index_size, index, (uint8_t)checksum);
        vt_index_release(index);
    }
    free(saved);
    return 0;
}
