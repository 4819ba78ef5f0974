/* What the tests of random access share: reading frames small, and reducing each to a hash. */
#ifndef VT_TESTS_FRAMES_H
#define VT_TESTS_FRAMES_H

#include "access/decoder/decoder.h"
#include "base/hash.h"
#include "base/util.h"
#include "check.h"

enum { SIDE = 32, FRAME_BYTES = 3 * SIDE * SIDE, MAX_READ = 64 };

static inline VtStatus open_path(VtDecoder **decoder, const char *path, const VtDecoderOptions *options,
                                 VtError *error) {
    VtSource *source;
    VT_TRY(vt_source_from_path(&source, path, 0, 0, error));
    return vt_decoder_open(decoder, source, options, NULL, error);
}

/* Reads up to MAX_READ frames. As for vt_decoder_read, substitutes are written into `frames`. */
static inline VtStatus read_hashes(VtDecoder *decoder, int64_t *frames, size_t count, uint64_t *hashes,
                                   const VtInterrupt *interrupt, VtError *error) {
    const VtStreamInfo *info = vt_decoder_info(decoder);
    VtView view = vt_view_whole(info->width, info->height, SIDE, SIDE, VT_BILINEAR);
    VtBatch batch = {.clip_count = 1,
                     .frames_per_clip = count,
                     .views = &view,
                     .view_count = 1,
                     .data = vt_array_new(count, FRAME_BYTES)};
    CHECK(batch.data && count <= MAX_READ);
    VtStatus status = vt_decoder_read(decoder, frames, &batch, (VtReadOptions){0}, interrupt, error);
    for (size_t i = 0; i < count; i++)
        hashes[i] = vt_hash(0, batch.data + i * FRAME_BYTES, FRAME_BYTES) | 1;
    free(batch.data);
    return status;
}

/* Reads every frame in order, and returns their hashes for the caller to free. A damaged frame has the hash
 * 0. */
static inline uint64_t *read_sequentially(VtDecoder *decoder) {
    int32_t count = vt_index_frame_count(vt_decoder_index(decoder));
    uint64_t *hashes = vt_array_new((size_t)count, sizeof *hashes);
    CHECK(hashes);
    for (int64_t frame = 0; frame < count; frame++) {
        VtError failure;
        int64_t asked = frame;
        VtStatus status = read_hashes(decoder, &asked, 1, &hashes[frame], NULL, &failure);
        CHECK(status == VT_OK || status == VT_ERROR_DECODE);
        if (status != VT_OK)
            hashes[frame] = 0;
    }
    return hashes;
}

/* Reads random frames, and checks them against a sequential read. The decoder must substitute damaged frames.
 */
static inline VtStatus check_random_read(VtDecoder *decoder, const uint64_t *expected,
                                         const VtInterrupt *interrupt, VtError *error) {
    int64_t asked[MAX_READ], got[MAX_READ];
    uint64_t hashes[MAX_READ];
    size_t count = (size_t)random_in(1, random_in(1, MAX_READ));
    int last = vt_index_frame_count(vt_decoder_index(decoder)) - 1,
        first = random_in(0, 1) ? 0 : random_in(0, last);
    for (size_t i = 0; i < count; i++)
        asked[i] = got[i] = random_in(first, last);
    VT_TRY(read_hashes(decoder, got, count, hashes, interrupt, error));
    for (size_t i = 0; i < count; i++)
        CHECK(hashes[i] == expected[got[i]] && (got[i] == asked[i] || !expected[asked[i]]));
    return VT_OK;
}

#endif
