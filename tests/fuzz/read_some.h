/* What both fuzzers do with a video. Any error is fine; only a crash, a leak or a hang is a finding. */
#ifndef VT_TESTS_READ_SOME_H
#define VT_TESTS_READ_SOME_H

#include "access/decoder/decoder.h"
#include "access/schedule/tolerance.h"

enum { SIDE = 20, FRAMES = 4 };
/* These are the bits of `choice`. */
enum {
    TWO_THREADS = 1,
    NEAREST_ON_ERROR = 2,
    RESIZE = 4,
    SNAP = 8,
    SEQUENTIAL = 16,
    PICTURE_INFO = 32,
    CONCEAL = 64
};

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
    VtDecoderOptions options = vt_decoder_defaults();
    options.threads = choice & TWO_THREADS ? 2 : 1;
    options.on_error = choice & CONCEAL            ? VT_ON_ERROR_CONCEAL
                       : choice & NEAREST_ON_ERROR ? VT_ON_ERROR_NEAREST
                                                   : VT_ON_ERROR_RAISE;
    options.stream.max_pixels = 1 << 18;
    options.max_frames = 1000;
    options.index = index;
    if (vt_source_from_memory(&source, data, (int64_t)size, &error) != VT_OK ||
        vt_decoder_open(&decoder, source, &options, NULL, &error) != VT_OK)
        return;
    const VtStreamInfo *info = vt_decoder_info(decoder);
    int32_t count = vt_index_frame_count(vt_decoder_index(decoder));
    VtView view = {fuzz_axis(info->width, choice & RESIZE), fuzz_axis(info->height, choice & RESIZE)};
    uint8_t out[FRAMES * 3 * SIDE * SIDE];
    for (int nth = 0; nth < 3; nth++) {
        int64_t frames[FRAMES] = {count / 3, count / 3, count / 2, nth ? count / 2 + nth - 1 : count - 1};
        frames[3] = frames[3] < count ? frames[3] : count - 1;
        if (choice & SNAP)
            vt_snap_to_cheaper(vt_decoder_index(decoder), frames, FRAMES, 0, count - 1, 0.2, &error);
        VtBatch batch = {.clip_count = 1,
                         .frames_per_clip = nth ? 1 : FRAMES,
                         .views = &view,
                         .view_count = 1,
                         .data = out};
        vt_decoder_read(
            decoder, frames + (nth ? 3 : 0), &batch,
            (VtReadOptions){.hint = choice & SEQUENTIAL ? VT_ACCESS_SEQUENTIAL : VT_ACCESS_UNKNOWN}, NULL,
            &error);
    }
    VtPictureInfo picture;
    if (choice & PICTURE_INFO)
        vt_decoder_picture_info(decoder, &picture, VT_ACCESS_RANDOM, NULL, &error);
    vt_decoder_free(decoder);
}

#endif
