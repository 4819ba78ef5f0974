/* The straight decode that defines what frame i is, for streams whose headers cannot be taken at their word.
 */
#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "decode/codec.h"
#include "decode/fetcher.h"
#include "decode/frame.h"
#include "index/build.h"
#include "syntax/syntax.h"

/* What became of a packet. */
typedef struct Fate {
    int32_t frames_before; /* how many had come out when it was sent */
    bool yielded, failed, disposable, tainted;
} Fate;

typedef struct Count {
    VtBuild *build;
    VtCodec codec;
    VtFetcher fetcher;
    VtSyntax syntax;
    AVFrame *picture;
    Fate *fates;
    VtFrame *frames;
    size_t capacity;
    int32_t count, last_sent;
    bool sized;
} Count;

static VtStatus insert_frame(Count *count, int32_t at, VtFrame frame) {
    VT_TRY(vt_stream_check_length(count->build->stream, (int64_t)count->count + 1, count->build->error));
    VtFrame *frames =
        vt_array_reserve(count->frames, &count->capacity, (size_t)count->count + 1, sizeof *frames);
    if (!frames)
        return vt_fail_memory(count->build->error);
    memmove(frames + at + 1, frames + at, (size_t)(count->count++ - at) * sizeof *frames);
    frames[at] = frame;
    count->frames = frames;
    return VT_OK;
}

static VtStatus add_picture(Count *count, int32_t tag) {
    VtBuild *build = count->build;
    VtIndex *index = build->index;
    const AVFrame *picture = count->picture;
    bool own_tag = tag >= 0 && !count->fates[tag].yielded, corrupt = vt_frame_is_corrupt(picture);
    VtFrame frame = {tag >= 0 ? tag : count->last_sent, 0,
                     (own_tag ? 0 : VT_FRAME_UNTAGGED) | (corrupt ? VT_FRAME_DAMAGED : 0)};
    if (own_tag) {
        count->fates[tag].yielded = true;
        count->fates[tag].failed |= corrupt;
        build->listed[tag].refreshing = build->listed[tag].gradual && picture->pict_type != AV_PICTURE_TYPE_I;
        /* With no headers that we can read, a start is where the decoder does not contradict the container.
         */
        if (!vt_syntax_is_known(count->syntax.codec) &&
            (picture->pict_type == AV_PICTURE_TYPE_P || picture->pict_type == AV_PICTURE_TYPE_B))
            build->listed[tag].clean = build->listed[tag].clean && vt_frame_is_key(picture);
        count->fates[tag].disposable |=
            !vt_syntax_is_known(count->syntax.codec) && picture->pict_type == AV_PICTURE_TYPE_B;
    }
    bool discarded = tag >= 0 && index->packets[tag].flags & VT_PACKET_DISCARD;
    if (!count->sized) {
        index->header.width = picture->width;
        index->header.height = picture->height;
        count->sized = !discarded;
    }
    if (discarded)
        return VT_OK;
    if (index->header.method == VT_METHOD_COUNTED)
        frame.hash = vt_frame_hash(picture);
    return insert_frame(count, count->count, frame);
}

static VtStatus decode_all(Count *count, int32_t end) {
    VtBuild *build = count->build;
    for (int32_t next = build->start;;) {
        VT_TRY(vt_poll(build->interrupt, build->error));
        VtReceived received;
        int32_t tag;
        VT_TRY(vt_codec_receive(&count->codec, count->picture, &received, &tag, build->error));
        if (received == VT_RECEIVED_END)
            return VT_OK;
        if (received == VT_RECEIVED_FRAME) {
            VT_TRY(add_picture(count, tag));
        } else if (received == VT_RECEIVED_ERROR) {
            count->fates[count->last_sent].failed = true;
        } else if (next == end) {
            vt_codec_drain(&count->codec);
        } else {
            AVPacket *packet;
            Fate *fate = &count->fates[next];
            VT_TRY(vt_fetch(&count->fetcher, next, end - 1, build->interrupt, &packet, build->error));
            fate->frames_before = count->count;
            fate->disposable =
                packet &&
                vt_syntax_inspect(&count->syntax, packet->data, packet->size, packet->size).disposable;
            fate->failed = !packet || !vt_codec_send(&count->codec, packet, next);
            count->last_sent = next++;
        }
    }
}

/* Damage spreads from a packet to all that may refer to it, up to the next start. What leads that start may
 * refer across it. Failures before the first frame of a stream that begins mid-interval are no damage. */
static void spread_damage(Count *count, int32_t end) {
    const VtBuild *build = count->build;
    const VtListed *first = &build->listed[build->start];
    bool begun =
        first->closed || (first->malformed && build->index->packets[build->start].flags & VT_PACKET_KEY);
    bool damaged = false, damaged_before_key = false;
    int32_t key = build->start;
    for (int32_t p = build->start; p < end; p++) {
        const VtListed *listed = &build->listed[p];
        Fate *fate = &count->fates[p];
        if (listed->clean || listed->gradual) {
            damaged_before_key = damaged;
            damaged = false;
            key = p;
        }
        bool leading = listed->order < build->listed[key].order && listed->order != VT_UNKNOWN_ORDER;
        begun = begun || fate->yielded || (listed->clean && fate->failed && p == build->start);
        /* FFmpeg rejects a packet that merely has no picture in it. */
        bool harmless =
            !fate->yielded && !listed->malformed && (!listed->shown || (leading && fate->frames_before <= 1));
        fate->failed = fate->failed && begun && !harmless;
        fate->tainted = fate->failed || damaged || (leading && damaged_before_key);
        damaged |= fate->failed && !fate->disposable;
    }
}

/* A picture lost to damage keeps its place, so that the frames after it keep their numbers. */
static VtStatus mark_damage(Count *count, int32_t end) {
    const VtBuild *build = count->build;
    spread_damage(count, end);
    for (int32_t f = 0; f < count->count; f++)
        count->frames[f].flags |= count->fates[count->frames[f].packet].tainted ? VT_FRAME_DAMAGED : 0;
    int32_t inserted = 0;
    for (int32_t p = build->start; p < end; p++) {
        const VtListed *listed = &build->listed[p];
        const Fate *fate = &count->fates[p];
        bool expected = vt_syntax_is_known(count->syntax.codec) && listed->shown && !listed->irregular;
        if (fate->yielded || !(fate->failed || (fate->tainted && expected)) ||
            build->index->packets[p].flags & VT_PACKET_DISCARD)
            continue;
        VT_TRY(vt_poll(build->interrupt, build->error));
        /* It would have come out after those that had when it was sent, and after those held back before it.
         */
        int32_t at = fate->frames_before;
        for (int32_t most = VT_MIN(at + inserted + 32, count->count); at < most; at++) {
            int32_t other = count->frames[at].packet;
            bool timed = listed->pts != AV_NOPTS_VALUE && build->listed[other].pts != AV_NOPTS_VALUE;
            bool ordered =
                listed->order != VT_UNKNOWN_ORDER && build->listed[other].order != VT_UNKNOWN_ORDER;
            if (at >= fate->frames_before + inserted - 32 &&
                (timed     ? build->listed[other].pts > listed->pts
                 : ordered ? build->listed[other].order > listed->order
                           : other > p))
                break;
        }
        VT_TRY(insert_frame(count, at, (VtFrame){p, 0, VT_FRAME_DAMAGED | VT_FRAME_ABSENT}));
        inserted++;
    }
    return VT_OK;
}

static VtStatus run(Count *count, int32_t end) {
    VtBuild *build = count->build;
    count->picture = av_frame_alloc();
    count->fates = vt_array_new((size_t)end, sizeof *count->fates);
    if (!count->picture || !count->fates)
        return vt_fail_memory(build->error);
    vt_syntax_init(&count->syntax, build->stream->parameters);
    VT_TRY(vt_codec_open(&count->codec, 1, false, build->error));
    VT_TRY(decode_all(count, end));
    AVRational rate = count->codec.context->framerate;
    build->coded_fps = rate.num > 0 && rate.den > 0 ? av_q2d(rate) : 0;
    return mark_damage(count, end);
}

VtStatus vt_count_frames(VtBuild *build, int32_t end, VtFrame **frames, int32_t *frame_count) {
    Count count = {.build = build,
                   .codec = {build->stream, build->index},
                   .fetcher = vt_fetcher(build->stream, build->index),
                   .last_sent = build->start};
    VtStatus status = run(&count, end);
    vt_codec_close(&count.codec);
    vt_fetcher_clear(&count.fetcher);
    av_frame_free(&count.picture);
    free(count.fates);
    if (status != VT_OK) {
        free(count.frames);
        return status;
    }
    *frames = count.frames;
    *frame_count = count.count;
    return VT_OK;
}
