/* Note: seeking.
 *
 * A GOP decoder carries out the runs of a schedule. It starts at a keyframe, or resumes where it stopped, and
 * sends packets to its codec until the wanted frames have come out. Timestamps play no part in this.
 *
 * After the last needed packet the codec is drained, which is cheapest but loses the position. If the next
 * request is expected to follow on, more packets are sent instead, and frames that come out early are held
 * for the next run. NVDEC is not drained before the end of the stream either, since it could not continue
 * without a flush.
 *
 * This file has the state that lasts from run to run, and pass.c has the steps of one attempt at a run. How
 * frames are recognised depends on the index: see exact.h and counted.h. lookahead.h finds the pictures that
 * an exact pass can do without. recovery.h deals with runs that met damage, and conceal.h with the frames
 * that remain damaged. */
#ifndef VT_ACCESS_GOP_GOP_DECODER_H
#define VT_ACCESS_GOP_GOP_DECODER_H

#include "access/packets/packet_reader.h"
#include "access/packets/table_check.h"
#include "access/packets/tagged_codec.h"
#include "access/schedule/schedule.h"
#include "media/bitstream/parser.h"

enum { VT_MAX_IN_FLIGHT = 128, VT_MAX_HELD = 64 };

/* A packet that has been sent, and whose frame has not come out yet. */
typedef struct VtInFlight {
    int32_t packet;
    bool is_disposable;
} VtInFlight;

/* A picture from the codec, with the numbers of its packet and its frame. Either is -1 if it is not known. */
typedef struct VtDecoded {
    AVFrame *picture;
    int32_t packet, frame;
} VtDecoded;

/* One thread at a time may use it. */
typedef struct VtGopDecoder {
    const VtIndex *index;
    VtTaggedCodec tagged;
    VtPacketReader reader;
    VtHeaderParser headers;      /* It has the parameter sets that the codec has. */
    const VtSideData *extradata; /* It has taken this in place of the stream's own, unless this is NULL. */
    AVFrame *picture;
    VtPosition position;
    bool has_parameter_sets; /* The codec has been sent the index's parameter-set packet. */
    bool is_stale;           /* The codec holds state that would spoil decoding from another keyframe. */
    int32_t first_frame;     /* This is the first frame that the keyframe where decoding started can give. */
    VtDecoded held[VT_MAX_HELD];
    int held_count;

    /* Only exact decoding uses these. */
    VtInFlight in_flight[VT_MAX_IN_FLIGHT];
    int in_flight_count;
    VtTableCheck table_check;
    bool keeps_all_packets;    /* The stream has referred to a picture that claimed to be disposable. */
    bool keeps_all_references; /* A pass that withheld pictures has failed. */

    /* Only counted decoding uses these. */
    bool repeats_the_count; /* Decoding repeats the index's sequential decode, so frames are known by
                               counting. */
    int32_t next_out;       /* This is then the first frame that has not come out. */
} VtGopDecoder;

/* The arguments are borrowed. If `gpu` is not NULL, its NVDEC does the decoding. */
void vt_gop_decoder_init(VtGopDecoder *gop, const VtVideoStream *stream, const VtIndex *index,
                         VtCounters *counters, const VtGpu *gpu);
void vt_gop_decoder_clear(VtGopDecoder *gop);
/* Call this in a forked child. It abandons a codec whose threads are gone, without touching it. */
void vt_gop_decoder_after_fork(VtGopDecoder *gop);
void vt_gop_decoder_release_held(VtGopDecoder *gop);
/* A hardware decoder goes to the pool, unless it is stale. The next pass opens a codec again. */
void vt_gop_decoder_close_codec(VtGopDecoder *gop);

#endif
