#include "access/indexer/count.h"

#include <libavutil/avstring.h>
#include <string.h>

#include "access/index/damage.h"
#include "access/packets/packet_reader.h"
#include "access/packets/tagged_codec.h"
#include "base/error.h"
#include "base/util.h"
#include "frames/decoded.h"
#include "media/bitstream/parser.h"

/* A frame comes out within this many frames of when its packet was sent. */
enum { MAX_OUTPUT_DELAY = 2 * VT_MAX_REORDER_DEPTH };

/* What happened to a packet in the sequential decode. */
typedef struct PacketResult {
    int32_t frames_before; /* This many frames had come out when the packet was sent. */
    bool gave_frame, failed, is_disposable, is_damaged;
} PacketResult;

typedef struct Count {
    VtIndexBuilder *build;
    VtTaggedCodec tagged;
    VtPacketReader reader;
    VtHeaderParser headers;
    AVFrame *picture;
    PacketResult *results;
    VtFrame *frames;
    size_t capacity;
    int32_t count, last_sent;
    bool sized, has_intra_picture;
    bool invents_references; /* Before its first keyframe, the decoder predicts from a grey picture. */
} Count;

static VtStatus insert_frame(Count *count, int32_t at, VtFrame frame) {
    VT_TRY(vt_check_frame_count((int64_t)count->count + 1, count->build->max_frames, count->build->error));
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
    VtIndexBuilder *build = count->build;
    VtIndex *index = build->index;
    const AVFrame *picture = count->picture;
    bool own_tag = tag >= 0 && !count->results[tag].gave_frame, corrupt = vt_frame_is_corrupt(picture);
    VtFrame frame = {tag >= 0 ? tag : count->last_sent, 0,
                     (own_tag ? 0 : VT_FRAME_UNTAGGED) | (corrupt ? VT_FRAME_DAMAGED : 0)};
    if (own_tag) {
        count->results[tag].gave_frame = true;
        count->results[tag].failed |= corrupt;
        /* For a codec whose headers we cannot parse, the container's keyframes stand unless the decoder
         * contradicts them. */
        if (!vt_parser_knows(count->headers.codec) &&
            (picture->pict_type == AV_PICTURE_TYPE_P || picture->pict_type == AV_PICTURE_TYPE_B))
            build->records[tag].is_random_access =
                build->records[tag].is_random_access && vt_frame_is_key(picture);
        count->results[tag].is_disposable |=
            !vt_parser_knows(count->headers.codec) && picture->pict_type == AV_PICTURE_TYPE_B;
    }
    count->has_intra_picture |= picture->pict_type == AV_PICTURE_TYPE_I;
    if (tag >= 0 && !count->has_intra_picture && count->invents_references &&
        picture->pict_type != AV_PICTURE_TYPE_B)
        index->packets[tag].flags |= VT_PACKET_DAMAGED;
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
    VtIndexBuilder *build = count->build;
    for (int32_t next = build->start;;) {
        VT_TRY(vt_poll(build->interrupt, build->error));
        VtReceived received;
        int32_t tag;
        VT_TRY(vt_tagged_codec_receive(&count->tagged, count->picture, &received, &tag, build->error));
        if (received == VT_RECEIVED_END)
            return VT_OK;
        if (received == VT_RECEIVED_FRAME) {
            VT_TRY(add_picture(count, tag));
        } else if (received == VT_RECEIVED_ERROR) {
            count->results[count->last_sent].failed = true;
        } else if (next == end) {
            vt_codec_drain(&count->tagged.codec);
        } else if (!vt_tagged_codec_make_way(&count->tagged, next)) {
            AVPacket *packet;
            PacketResult *result = &count->results[next];
            VT_TRY(vt_read_packet(&count->reader, next, end - 1, build->interrupt, &packet, build->error));
            result->frames_before = count->count;
            result->is_disposable =
                packet &&
                vt_parse_packet(&count->headers, packet->data, packet->size, packet->size).is_disposable;
            result->failed = !packet || !vt_tagged_codec_send(&count->tagged, packet, next);
            count->last_sent = next++;
        }
    }
}

/* Where a packet stands in its GOP. */
typedef struct Place {
    int32_t packet, key, previous_key;
    bool is_leading;
    bool follows_only_leading; /* No trailing picture lies between it and its keyframe. */
} Place;

static void move_to(const VtIndexBuilder *build, Place *place, int32_t packet) {
    const VtPacketRecord *record = &build->records[packet];
    place->packet = packet;
    if (record->is_random_access || record->is_recovery_point) {
        place->previous_key = place->key;
        place->key = packet;
    }
    place->is_leading = record->display_order < build->records[place->key].display_order &&
                        record->display_order != VT_UNKNOWN_ORDER;
    place->follows_only_leading = packet == place->key || (place->follows_only_leading && place->is_leading);
}

static bool leads_splice(const VtIndexBuilder *build, Place place) {
    return place.is_leading && build->index->packets[place.key].flags & VT_PACKET_SPLICE;
}

/* If a stream begins in the middle of a GOP, failures before its first frame do not count as damage. Returns
 * true if they count from this packet on. */
static bool begins_stream(const Count *count, Place place) {
    const VtIndexBuilder *build = count->build;
    const VtPacketRecord *record = &build->records[place.packet];
    const PacketResult *result = &count->results[place.packet];
    bool is_broken_keyframe =
        (record->is_random_access && result->failed) ||
        (record->is_malformed && build->index->packets[place.packet].flags & VT_PACKET_KEY);
    /* An intra refresh that loses a picture on its way does not recover. */
    bool spoils_refresh = build->records[place.key].is_intra_refresh && !place.is_leading &&
                          (result->failed || record->lacks_reference);
    return result->gave_frame || spoils_refresh ||
           (place.packet == build->start && (record->is_idr || is_broken_keyframe));
}

/* FFmpeg reports an error for a packet that merely has no picture in it, and for the first leading pictures.
 */
static bool is_harmless_failure(const Count *count, Place place) {
    const VtPacketRecord *record = &count->build->records[place.packet];
    const PacketResult *result = &count->results[place.packet];
    bool has_no_references =
        (place.is_leading && result->frames_before <= 1) || leads_splice(count->build, place);
    return !result->gave_frame && !record->is_malformed && (!record->has_output || has_no_references);
}

/* Only H.264 and HEVC promise that no trailing picture depends on a leading one. */
static bool spares_trailing_pictures(const Count *count, Place place) {
    bool is_promised = count->build->records[place.key].is_random_access &&
                       vt_codec_has_picture_order_count(count->headers.codec);
    return place.is_leading && place.follows_only_leading &&
           (is_promised || leads_splice(count->build, place));
}

/* Marks the packets that damage reaches, by the note "Damage". */
static void spread_damage(Count *count, int32_t end) {
    const VtIndexBuilder *build = count->build;
    /* Whatever earlier damage reaches, the latest damage to a reference reaches too. */
    VtDamage latest = {.packet = -1, .leads_keyframe = -1};
    Place place = {.key = build->start, .previous_key = build->start};
    bool has_begun = false;
    for (int32_t p = build->start; p < end; p++) {
        PacketResult *result = &count->results[p];
        move_to(build, &place, p);
        has_begun = has_begun || begins_stream(count, place);
        bool is_harmed = build->index->packets[p].flags & VT_PACKET_DAMAGED;
        result->failed = has_begun && (is_harmed || build->records[p].lacks_reference ||
                                       (result->failed && !is_harmless_failure(count, place)));
        /* Intra refresh heals the picture only by the next recovery point. */
        bool needs_previous = place.is_leading || build->records[place.key].is_intra_refresh;
        result->is_damaged =
            result->failed || vt_damage_reaches(latest, p, needs_previous ? place.previous_key : place.key);
        if (result->failed && (!result->is_disposable || is_harmed) &&
            !spares_trailing_pictures(count, place))
            latest.packet = p;
    }
}

/* A picture lost to damage keeps its place, so that the frames after it keep their numbers. */
static VtStatus mark_damage(Count *count, int32_t end) {
    const VtIndexBuilder *build = count->build;
    spread_damage(count, end);
    for (int32_t f = 0; f < count->count; f++)
        count->frames[f].flags |= count->results[count->frames[f].packet].is_damaged ? VT_FRAME_DAMAGED : 0;
    /* A packed stream's chunk may yield the picture of the chunk before it, or none. */
    bool is_packed = count->headers.codec == AV_CODEC_ID_MPEG4 && count->headers.mpeg4.is_packed;
    bool headers_tell_output = vt_parser_knows(count->headers.codec) && !is_packed;
    int32_t inserted = 0;
    for (int32_t p = build->start; p < end; p++) {
        const VtPacketRecord *record = &build->records[p];
        const PacketResult *result = &count->results[p];
        bool expected = headers_tell_output && record->has_output && !record->is_irregular;
        if (result->gave_frame || !(result->failed || (result->is_damaged && expected)) ||
            build->index->packets[p].flags & VT_PACKET_DISCARD)
            continue;
        VT_TRY(vt_poll(build->interrupt, build->error));
        /* The lost frame would have come out after the frames that were out when it was sent, and after those
         * that were being held back and are displayed before it. */
        int32_t at = result->frames_before;
        for (int32_t most = VT_MIN(at + inserted + MAX_OUTPUT_DELAY, count->count); at < most; at++) {
            int32_t other = count->frames[at].packet;
            bool timed = record->pts != AV_NOPTS_VALUE && build->records[other].pts != AV_NOPTS_VALUE;
            bool ordered = record->display_order != VT_UNKNOWN_ORDER &&
                           build->records[other].display_order != VT_UNKNOWN_ORDER;
            if (at >= result->frames_before + inserted - MAX_OUTPUT_DELAY &&
                (timed     ? build->records[other].pts > record->pts
                 : ordered ? build->records[other].display_order > record->display_order
                           : other > p))
                break;
        }
        VT_TRY(insert_frame(count, at, (VtFrame){p, 0, VT_FRAME_DAMAGED | VT_FRAME_ABSENT}));
        inserted++;
    }
    return VT_OK;
}

static VtStatus run(Count *count, int32_t end) {
    VtIndexBuilder *build = count->build;
    count->picture = av_frame_alloc();
    count->results = vt_array_new((size_t)end, sizeof *count->results);
    if (!count->picture || !count->results)
        return vt_fail_memory(build->error);
    vt_parser_init(&count->headers, build->stream->parameters);
    VT_TRY(vt_tagged_codec_open(&count->tagged, (VtCodecMode){.threads = 1}, build->error));
    count->invents_references = av_match_name(
        count->tagged.codec.context->codec->name,
        "mpeg1video,mpeg2video,mpeg4,h263,h263p,flv,msmpeg4v1,msmpeg4v2,msmpeg4,wmv1,wmv2,theora,vp3");
    VT_TRY(decode_all(count, end));
    AVRational rate = count->tagged.codec.context->framerate;
    build->coded_fps = rate.num > 0 && rate.den > 0 ? av_q2d(rate) : 0;
    return mark_damage(count, end);
}

VtStatus vt_count_frames(VtIndexBuilder *build, int32_t end, VtFrame **frames, int32_t *frame_count) {
    Count count = {.build = build,
                   .tagged = vt_tagged_codec(build->stream, build->index, build->counters),
                   .reader = vt_packet_reader(build->stream, build->index),
                   .last_sent = build->start};
    VtStatus status = run(&count, end);
    vt_codec_close(&count.tagged.codec);
    vt_packet_reader_clear(&count.reader);
    av_frame_free(&count.picture);
    free(count.results);
    if (status != VT_OK) {
        free(count.frames);
        return status;
    }
    *frames = count.frames;
    *frame_count = count.count;
    return VT_OK;
}
