/* What both fuzzers do with a video. Any error is fine; only a crash, a leak or a hang is a finding. */
#ifndef VT_TESTS_READ_SOME_H
#define VT_TESTS_READ_SOME_H

#include "core.h"

enum { SIDE = 20, FRAMES = 4 };

static inline VtAxis fuzz_axis(int size, bool resize) {
    int scaled = resize ? SIDE : size, kept = scaled < SIDE ? scaled : SIDE;
    return (VtAxis){.source_size = size,
                    .scaled_size = scaled,
                    .kept_start = scaled - kept,
                    .kept_size = kept,
                    .output_size = SIDE};
}

static inline void read_some(const uint8_t *data, size_t size, VtIndex *index, uint8_t choice) {
    VtSource *source;
    VtDecoder *decoder;
    VtError error;
    VtDecoderOptions options = {-1, choice & 1 ? 2 : 1, choice & 2, 1 << 18, 1000, -1, -1, 0, index};
    if (vt_source_from_memory(&source, data, (int64_t)size, &error) != VT_OK ||
        vt_decoder_open(&decoder, source, &options, NULL, &error) != VT_OK)
        return;
    const VtStreamInfo *info = vt_decoder_info(decoder);
    int32_t count = vt_index_frame_count(vt_decoder_index(decoder));
    VtView view = {fuzz_axis(info->width, choice & 4), fuzz_axis(info->height, choice & 4)};
    uint8_t out[FRAMES * 3 * SIDE * SIDE];
    for (int turn = 0; turn < 3; turn++) {
        int64_t frames[FRAMES] = {count / 3, count / 3, count / 2, turn ? count / 2 + turn - 1 : count - 1};
        frames[3] = frames[3] < count ? frames[3] : count - 1;
        if (choice & 8)
            vt_snap_to_cheaper(vt_decoder_index(decoder), frames, FRAMES, 0, count - 1, 0.2, &error);
        VtBatch batch = {1, turn ? 1 : FRAMES, &view, 1, {VT_UINT8}, out};
        vt_decoder_read(decoder, frames + (turn ? 3 : 0), &batch,
                        choice & 16 ? VT_ACCESS_SEQUENTIAL : VT_ACCESS_UNKNOWN, VT_HWACCEL_OFF, NULL, NULL,
                        &error);
    }
    VtPictureInfo picture;
    if (choice & 32)
        vt_decoder_picture_info(decoder, &picture, VT_ACCESS_RANDOM, NULL, &error);
    vt_decoder_free(decoder);
}

#endif
