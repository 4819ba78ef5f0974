/* Random access to the frames of a video. Both Python's binding and the C API are built on this.
 *
 * Threads may share a decoder, and their calls then run one at a time. A decoder also works in a forked
 * child. */
#ifndef VT_ACCESS_DECODER_DECODER_H
#define VT_ACCESS_DECODER_DECODER_H

#include "access/decoder/options.h"
#include "access/index/index.h"
#include "frames/converter.h"
#include "frames/decoded.h"

typedef struct VtDecoder VtDecoder;

typedef struct VtDecoderOptions {
    VtVideoStreamOptions stream;
    int threads; /* 0 means vt_cpu_count(). */
    VtOnError on_error;
    bool scans;          /* An MP4 is indexed by reading all its packets, and not from its table. */
    bool is_approximate; /* See VtCodecConfig. */
    bool is_for_reuse;   /* The index will open the file many times. See VtIndexerOptions. */
    int64_t max_frames;
    float peak_nits; /* Unless it is 0, it overrides the stream's peak luminance. */
    VtIndex *index;  /* This is a saved index, or NULL. The decoder retains it. */
} VtDecoderOptions;

static inline VtDecoderOptions vt_decoder_defaults(void) {
    return (VtDecoderOptions){.stream = vt_video_stream_defaults(), .max_frames = VT_DEFAULT_MAX_FRAMES};
}

typedef struct VtStats {
    int64_t seeks, frames_decoded, frames_converted, bytes_read;
} VtStats;

/* Takes over `source`, even when it fails. The source must be seekable. */
VtStatus vt_decoder_open(VtDecoder **decoder, VtSource *source, const VtDecoderOptions *options,
                         const VtInterrupt *interrupt, VtError *error);
/* Gives another source over the very file that the decoder has open. Its source must be a file. */
VtStatus vt_decoder_share_file(VtDecoder *decoder, VtSource **source, const VtInterrupt *interrupt,
                               VtError *error);
/* Waits for a running call, and then frees the source and all decoding state. The info, the index and the
 * stats remain available. */
VtStatus vt_decoder_close(VtDecoder *decoder, const VtInterrupt *interrupt, VtError *error);
/* No other thread may be using the decoder. */
void vt_decoder_free(VtDecoder *decoder);

const VtStreamInfo *vt_decoder_info(const VtDecoder *decoder);
/* The index is borrowed from the decoder. */
VtIndex *vt_decoder_index(const VtDecoder *decoder);
VtStats vt_decoder_stats(const VtDecoder *decoder);
/* This decodes the first frame, unless an earlier read has given the same information. Once it is known, it
 * remains available after closing. */
VtStatus vt_decoder_picture_info(VtDecoder *decoder, VtPictureInfo *info, VtAccessHint hint,
                                 const VtInterrupt *interrupt, VtError *error);

/* `frames` has a frame number for each slot of the batch, in any order and with any repeats. Where a
 * substitute frame is used, its number replaces the entry. After a failure the batch's contents are
 * undefined, and the decoder stays usable. */
VtStatus vt_decoder_read(VtDecoder *decoder, int64_t *frames, const VtBatch *batch, VtReadOptions options,
                         const VtInterrupt *interrupt, VtError *error);
/* Reads in the same way, but does not convert. If it succeeds, the caller frees each frame in `raw`. */
VtStatus vt_decoder_read_raw(VtDecoder *decoder, int64_t *frames, size_t count, VtRawFrame **raw,
                             VtAccessHint hint, const VtInterrupt *interrupt, VtError *error);

#endif
