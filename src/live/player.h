/* Note: damage in a live stream.
 *
 * Only intact frames are given. The player decodes in runs, each of which begins where decoding can. A run
 * ends at the first sign of damage: from the container, from a picture's headers, or from the codec. The
 * codec is then drained, the frames of the packets before the damage are kept, and all else is dropped until
 * the next run can begin. As in random access, a frame is recognised by its packet's number. */
#ifndef VT_LIVE_PLAYER_H
#define VT_LIVE_PLAYER_H

#include <stdatomic.h>

#include "live/feed.h"
#include "media/bitstream/parser.h"
#include "media/codec/codec.h"

/* Any thread may read these. */
typedef struct VtLiveCounts {
    _Atomic int64_t frames_decoded, dropped_at_start, dropped_damaged, dropped_late, losses, bytes_read;
} VtLiveCounts;

/* What is known of a frame's place in the stream. Whatever the stream does not say is NaN. */
typedef struct VtPlace {
    int64_t index;      /* It counts from the first frame that is given, and includes the dropped ones. */
    bool has_new_clock; /* Its time has nothing to do with those before it. */
    bool follows_break; /* It is the first frame of a run. */
    double pts_seconds, duration_seconds, declared_fps;
} VtPlace;

typedef struct VtSentPicture {
    int64_t number;
    double pts_seconds, duration_seconds;
    bool is_leading; /* It is shown before the picture that began the run, and needs others from before that.
                      */
} VtSentPicture;

typedef enum VtPlayerState { VT_WAITING, VT_RUNNING, VT_DRAINING } VtPlayerState;

enum { VT_REMEMBERED_PICTURES = 256 };

/* Zero it, and set `threads`. It must not move. One thread at a time may use it. */
typedef struct VtPlayer {
    int threads;
    VtFeed feed;
    VtLiveCounts counts;
    VtPlayerState state;

    VtArrival arrival; /* This is the picture that has been read, and is neither sent nor dropped yet. */
    VtPacketInfo info;
    bool has_arrival, is_parsed, is_second_field, awaits_second_field;
    VtHeaderParser headers;
    AVCodecParameters *parameters;
    AVPacket *skipped_extradata; /* Its side data is that of a packet which was dropped. */
    VtCodec codec;

    VtSentPicture sent[VT_REMEMBERED_PICTURES];
    int64_t sent_count;
    /* These are of the present run. */
    int64_t first_number, first_order, first_damaged, frames_inside;
    bool has_leading_pictures;
    bool is_recovering; /* It began with an intra refresh, which has not yet covered the picture. */
    bool may_withhold;  /* Before its first frame, the codec may silently leave out those that it cannot make.
                         */

    int64_t next_index;
    bool has_new_clock, follows_break;
    double declared_fps;
} VtPlayer;

/* Waits for the next intact frame. At the end of the stream, `frame->buf[0]` is NULL. */
VtStatus vt_player_next(VtPlayer *player, AVFrame *frame, VtPlace *place, VtError *error);
void vt_player_clear(VtPlayer *player);

#endif
