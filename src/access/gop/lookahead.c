#include "access/gop/lookahead.h"

#include <string.h>

#include "base/util.h"

/* These bound a window's memory. A longer run has several windows. */
enum { MAX_WINDOW_PACKETS = 2048, MAX_WINDOW_BYTES = 32 << 20 };

/* Looking ahead pays only if this many packets are not wanted, and at least one in so many. */
enum { MIN_UNWANTED_PACKETS = 2, MAX_PACKETS_PER_UNWANTED = 16 };

VtLookahead vt_lookahead(const VtPass *pass, VtPassStart start) {
    const VtGopDecoder *gop = pass->gop;
    return (VtLookahead){.is_active = pass->task->may_withhold && !gop->keeps_all_references &&
                                      !gop->keeps_all_packets && !gop->tagged.gpu &&
                                      pass->index->header.side_data_count == 0,
                         .span.starts_afresh = !start.resumes};
}

static void empty_window(VtLookahead *ahead) {
    while (ahead->packet_count > 0)
        av_packet_free(&ahead->packets[--ahead->packet_count].packet);
    ahead->span.count = 0;
    ahead->has_closure = false;
}

void vt_lookahead_clear(VtLookahead *ahead) {
    empty_window(ahead);
    free(ahead->packets);
    free(ahead->span.candidates);
}

/* ---- Reading a window ---- */

static bool tolerates_withholding(const AVCodec *decoder) {
    return strcmp(decoder->name, "hevc") == 0 || strcmp(decoder->name, "libdav1d") == 0;
}

static bool is_worth_reading(const VtPass *pass, int32_t first) {
    int64_t packets = (int64_t)pass->last_packet - first + 1;
    int64_t unwanted = packets - (int64_t)(pass->end - pass->next);
    return unwanted >= MIN_UNWANTED_PACKETS && unwanted * MAX_PACKETS_PER_UNWANTED >= packets;
}

static bool keep_packet(VtLookahead *ahead, const AVPacket *packet) {
    VtWindowPacket *packets = vt_array_reserve(ahead->packets, &ahead->packet_capacity,
                                               (size_t)ahead->packet_count + 1, sizeof *packets);
    if (!packets)
        return false;
    ahead->packets = packets;
    AVPacket *kept = av_packet_clone(packet);
    if (kept)
        packets[ahead->packet_count++] = (VtWindowPacket){.packet = kept, .first_picture = ahead->span.count};
    return kept != NULL;
}

/* Gives the window's last packet its pictures, and marks those where the closure starts. */
static bool add_pictures(VtLookahead *ahead, const VtPictureList *list, bool is_wanted) {
    VtPictureSpan *span = &ahead->span;
    VtCandidate *candidates = vt_array_reserve(span->candidates, &ahead->candidate_capacity,
                                               (size_t)span->count + (size_t)list->count, sizeof *candidates);
    if (!candidates)
        return false;
    span->candidates = candidates;
    for (int i = 0; i < list->count; i++)
        candidates[span->count++] =
            (VtCandidate){.picture = list->pictures[i],
                          .is_needed = list->leaves_state || (is_wanted && list->pictures[i].is_shown)};
    ahead->packets[ahead->packet_count - 1].picture_count = list->count;
    return true;
}

/* Lists a packet's pictures. Returns false if it is not certain that they decode as the list says. */
static bool list_pictures(VtHeaderParser *headers, const AVPacket *packet, uint32_t flags, bool is_start,
                          VtPictureList *list) {
    VtPacketInfo info = vt_parse_pictures(headers, packet->data, packet->size, list);
    bool is_damaged = flags & VT_PACKET_DAMAGED || packet->flags & AV_PKT_FLAG_CORRUPT || info.is_malformed ||
                      info.lacks_reference || info.needs_dropped_picture;
    bool breaks_stream =
        flags & VT_PACKET_SPLICE || info.is_splice || info.changes_sequence || info.drops_prior_pictures;
    return list->count > 0 && !list->is_incomplete && !info.is_irregular && !is_damaged &&
           (is_start || !breaks_stream);
}

/* Reads from `packet` on, and sets `has_closure` if every picture could be listed. */
static VtStatus read_window(VtLookahead *ahead, VtPass *pass, VtHeaderParser *headers, AVPacket *packet) {
    VtPictureList list;
    bool allows_long_term = false;
    int64_t bytes = 0;
    for (int32_t number = ahead->first_packet; packet; number++) {
        if (!keep_packet(ahead, packet))
            return vt_fail_memory(pass->error);
        VtPacket entry = *vt_packet_at(pass->index, number);
        bool is_start = ahead->span.starts_afresh && number == ahead->first_packet;
        if (!list_pictures(headers, packet, entry.flags, is_start, &list))
            return VT_OK;
        if (!add_pictures(ahead, &list, vt_pass_may_want(pass, entry.frame)))
            return vt_fail_memory(pass->error);
        allows_long_term |= list.allows_long_term;
        bytes += packet->size;
        if (number == pass->last_packet || ahead->packet_count == MAX_WINDOW_PACKETS ||
            bytes >= MAX_WINDOW_BYTES) {
            ahead->span.continues = pass->task->is_sequential || number < pass->last_packet;
            /* Withholding delays the output of the pictures before it. A later long-term reference, which we
             * have not seen, could mistake one of those for its own by the low bits of the POC. */
            ahead->has_closure = !(ahead->span.continues && allows_long_term);
            return VT_OK;
        }
        VT_TRY(vt_poll(pass->task->interrupt, pass->error));
        VT_TRY(vt_read_packet(&pass->gop->reader, number + 1, pass->last_packet, pass->task->interrupt,
                              &packet, pass->error));
    }
    return VT_OK;
}

/* `headers` has parsed the window's packets. */
static void find_closure(VtLookahead *ahead, const VtHeaderParser *headers) {
    const VtPictureSpan *span = &ahead->span;
    int64_t held[VT_MAX_HELD_PICTURES];
    int held_count = vt_parser_held_pictures(headers, held);
    for (int i = 0; i < held_count && span->continues; i++) {
        int at = vt_span_find(span, held[i]);
        if (at >= 0)
            span->candidates[at].is_needed = true;
    }
    ahead->restart = vt_close_over_references(span);
    for (int i = 0; i < held_count; i++) {
        int at = vt_span_find(span, held[i]);
        ahead->leaves_gaps |= at >= 0 && !span->candidates[at].is_needed;
    }
    /* If decoding starts at the last picture, the codec would skip any RASL pictures after it. */
    ahead->leaves_gaps |= ahead->restart > 0 && ahead->restart == span->count - 1;
    for (int i = 0; i < span->count; i++)
        ahead->has_withheld |= !span->candidates[i].is_needed;
}

VtStatus vt_lookahead_advance(VtLookahead *ahead, VtPass *pass, AVPacket **packet, int32_t number) {
    if (!ahead->is_active || vt_lookahead_packet(ahead, number))
        return VT_OK;
    ahead->is_active =
        tolerates_withholding(pass->gop->tagged.codec.context->codec) && is_worth_reading(pass, number);
    if (!ahead->is_active)
        return VT_OK;
    empty_window(ahead);
    VtHeaderParser headers = pass->gop->headers;
    ahead->first_packet = number;
    ahead->span.first_number = headers.pictures_parsed + 1;
    VT_TRY(read_window(ahead, pass, &headers, *packet));
    if (ahead->has_closure)
        find_closure(ahead, &headers);
    ahead->is_active = ahead->has_closure;
    ahead->span.starts_afresh = false;
    *packet = vt_lookahead_packet(ahead, number);
    return VT_OK;
}

/* ---- Using a window ---- */

static const VtWindowPacket *find_packet(const VtLookahead *ahead, int32_t number) {
    int32_t at = number - ahead->first_packet;
    return at >= 0 && at < ahead->packet_count ? &ahead->packets[at] : NULL;
}

AVPacket *vt_lookahead_packet(const VtLookahead *ahead, int32_t number) {
    const VtWindowPacket *kept = find_packet(ahead, number);
    return kept ? kept->packet : NULL;
}

VtVerdict vt_lookahead_verdict(const VtLookahead *ahead, int32_t number) {
    const VtWindowPacket *kept = find_packet(ahead, number);
    if (!kept || !ahead->has_closure)
        return VT_VERDICT_NONE;
    VtVerdict verdict = VT_VERDICT_WITHHELD;
    for (int i = 0; i < kept->picture_count; i++) {
        const VtCandidate *candidate = &ahead->span.candidates[kept->first_picture + i];
        if (candidate->is_needed && candidate->picture.is_shown)
            return VT_VERDICT_SHOWN;
        if (candidate->is_needed)
            verdict = VT_VERDICT_HIDDEN;
    }
    return verdict;
}

static bool cut_out(AVPacket *packet, const VtCodedPicture *picture) {
    if (av_packet_make_writable(packet) < 0)
        return false;
    memmove(packet->data + picture->begin, packet->data + picture->end,
            (size_t)(packet->size - picture->end));
    av_shrink_packet(packet, packet->size - (picture->end - picture->begin));
    return true;
}

VtStatus vt_lookahead_prepare(const VtLookahead *ahead, VtPass *pass, int32_t number) {
    const VtWindowPacket *kept = &ahead->packets[number - ahead->first_packet];
    if (ahead->restart > 0 && kept->first_picture == ahead->restart)
        vt_tagged_codec_flush(&pass->gop->tagged);
    /* The last goes first, so that the offsets of the others stay true. */
    for (int i = kept->picture_count - 1; i >= 0; i--) {
        const VtCandidate *candidate = &ahead->span.candidates[kept->first_picture + i];
        if (!candidate->is_needed && !cut_out(kept->packet, &candidate->picture))
            return vt_fail_memory(pass->error);
    }
    return VT_OK;
}

bool vt_lookahead_can_resume_at(const VtLookahead *ahead, int32_t number) {
    return !ahead->leaves_gaps && vt_lookahead_verdict(ahead, number) == VT_VERDICT_NONE;
}
