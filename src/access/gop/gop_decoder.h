/* Note: seeking.
 *
 * A cursor carries out runs: it starts at a keyframe or goes on from where it stands, sends packets, and
 * matches the frames that come out to the index by their tags. No timestamp plays a part.
 *
 * Unwanted packets that nothing depends on are never sent. After the last needed packet the decoder is
 * drained, which is cheapest but loses the position. If more requests are expected to follow, packets are
 * sent on instead, nothing past the last wanted frame is dropped, and frames that come out early are held for
 * the next run. NVDEC is never drained before the end either, since it could not go on without a flush.
 *
 * A frame is unsound if it fails to come out, if FFmpeg flags it, or if either befalls a packet that it may
 * depend on. A flag shows only when its own frame comes out, so a run ends only once all those have.
 *
 * In a counted stream nothing is dropped, and a frame is recognised by its hash. If it does not turn up,
 * decoding starts ever more keyframes back, and in the end repeats the straight decode that made the index.
 */
#ifndef VT_ACCESS_GOP_GOP_DECODER_H
#define VT_ACCESS_GOP_GOP_DECODER_H

#include "access/packets/packet_reader.h"
#include "access/packets/tagged_codec.h"
#include "access/schedule/schedule.h"
#include "media/bitstream/parser.h"

typedef enum VtOutcome {
    VT_OUTCOME_PENDING,
    VT_OUTCOME_DELIVERED,
    VT_OUTCOME_MISSING, /* it did not come out */
    VT_OUTCOME_CORRUPT, /* it, or what it depends on, is damaged; it may have been delivered before that
                           showed */
    VT_OUTCOME_CUT_OFF, /* the file ends before its data */
} VtOutcome;

typedef struct VtTask {
    const VtRun *run;
    const int32_t *wanted; /* the whole request's, as the run counts them */
    uint8_t *outcomes;     /* a VtOutcome beside each */
    int threads;
    bool is_sequential;
    /* The frame is only lent. */
    VtStatus (*deliver)(void *opaque, size_t wanted, const AVFrame *frame, VtError *error);
    void *opaque;
    const VtInterrupt *interrupt;
} VtTask;

enum { VT_MAX_IN_FLIGHT = 128, VT_MAX_HELD = 64, VT_MAX_CODEC_THREADS = 16 };

typedef struct VtInFlight {
    int32_t packet;
    bool is_disposable;
} VtInFlight;

typedef struct VtHeld {
    AVFrame *picture;
    int32_t packet, frame; /* -1 if not known */
} VtHeld;

/* For one thread at a time. */
typedef struct VtGopDecoder {
    VtCodec codec;
    VtPacketReader reader;
    VtHeaderParser headers;
    AVFrame *picture;
    VtPosition position;
    bool primed; /* the codec has seen the index's primer */
    bool stale;  /* the codec holds state that would spoil another keyframe */

    int32_t first_frame;                    /* the first that the start can give */
    int32_t next_out;                       /* the first that has not come out */
    bool repeats_the_count;                 /* frames are known by counting, as they were for the index */
    VtInFlight in_flight[VT_MAX_IN_FLIGHT]; /* sent, and yet to come out */
    int in_flight_count;
    VtHeld held[VT_MAX_HELD];
    int held_count;
} VtGopDecoder;

/* With a GPU, it decodes on that one's NVDEC. */
void vt_gop_decoder_init(VtGopDecoder *gop, VtVideoStream *stream, const VtIndex *index, const VtGpu *gpu);
void vt_gop_decoder_clear(VtGopDecoder *gop);
/* For a forked child: lets go of a codec whose threads are gone, without touching it. */
void vt_gop_decoder_after_fork(VtGopDecoder *gop);

/* Sets an outcome for each frame of the run. Damage is an outcome, not an error. */
VtStatus vt_gop_run(VtGopDecoder *gop, const VtTask *task, VtError *error);
/* For a run that left frames undelivered: decodes it again with a new, single-threaded codec, which can tell
 * which packet is at fault, and then what is still missing frame by frame. Its outcomes are final. */
VtStatus vt_gop_retry(VtGopDecoder *gop, const VtTask *task, VtError *error);

#endif
