/* Note: where a picture ends.
 *
 * A picture of H.264, HEVC, MPEG-2 or MPEG-4 has no mark at its end, so a parser gives it only once the next
 * has begun. In a raw stream nothing more can be done. MPEG-TS shows where each PES packet ends, and nearly
 * every muxer puts one picture in each. So while the sender is silent, the end of a PES packet is taken as
 * the end of a picture. Until the stream has shown that habit the silence must be long, and once it has
 * broken the habit no silence counts. */
#ifndef VT_LIVE_ELEMENTARY_H
#define VT_LIVE_ELEMENTARY_H

#include "live/transport.h"

/* The times of a PES packet belong to the first picture that begins in it. */
typedef struct VtUnitTimes {
    int64_t offset;
    double pts_seconds, dts_seconds;
} VtUnitTimes;

enum { VT_KEPT_UNIT_TIMES = 16 };

/* Splits MPEG-TS or a raw stream into pictures. Zero it, and for a raw stream set `raw_codec`. */
typedef struct VtElementary {
    enum AVCodecID raw_codec;
    int64_t raw_position;
    VtTransport transport;
    VtChunk chunk; /* This is what the parser has not been given yet. */
    bool has_ended;

    AVCodecParameters *parameters;
    AVCodecContext *context;
    AVCodecParserContext *parser;
    int64_t fed_bytes, given_bytes; /* These count the parser's input and its output. */
    VtUnitTimes times[VT_KEPT_UNIT_TIMES];
    int time_count;
    /* Within the picture that is being gathered, PES packets first and last ended here. 0 means nowhere. */
    int64_t first_unit_end, last_unit_end;
    int aligned_pictures;
    bool is_unaligned;
    bool follows_loss, begins_stream; /* These go with the next picture. */
} VtElementary;

VtStatus vt_elementary_next(VtElementary *splitter, VtLiveInput *input, VtArrival *arrival, VtError *error);
void vt_elementary_clear(VtElementary *splitter);

#endif
