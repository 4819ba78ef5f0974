#include "access/packets/table_check.h"

#include "base/util.h"

VtTableCheck vt_table_check(const VtIndex *index, const VtKeyframe *start) {
    return (VtTableCheck){.index = index, .first_frame = start->first_frame, .keyframe = start->packet};
}

static VtStatus contradiction(VtError *error, const char *what) {
    return vt_fail(error, VT_ERROR_INDEX, "%s", what);
}

VtStatus vt_check_parameter_sets(const VtIndexHeader *header, const VtPacketInfo *info,
                                 int32_t after_keyframe, VtError *error) {
    if (info->is_malformed)
        return VT_OK;
    bool has_new_sequence = info->changes_sequence && info->sequence_hash != header->sequence_hash;
    /* Where each GOP brings its own sets, a change cannot reach into another GOP. */
    bool is_in_doubt = header->repeats_parameter_sets
                           ? info->parameter_set_age > after_keyframe
                           : info->changes_parameter_sets && !vt_brings_initial_sets(header, info);
    return has_new_sequence || is_in_doubt ? contradiction(error, "its parameter sets change") : VT_OK;
}

static VtStatus check_order(VtTableCheck *check, VtShownPicture picture, int max_num_reorder,
                            VtError *error) {
    enum { RING = VT_COUNT_OF(check->recent) };
    for (int i = 0; i < VT_MIN(check->picture_count, RING); i++) {
        const VtShownPicture *other = &check->recent[i];
        if (picture.display_order == other->display_order ||
            (picture.display_order < other->display_order) != (picture.frame < other->frame))
            return contradiction(error, "its timestamps are not in display order");
    }
    const VtShownPicture *before = &check->recent[(check->picture_count + RING - 1) % RING];
    bool follows_in_gop =
        check->picture_count > 0 && vt_frame_at(check->index, before->frame)->packet >= check->keyframe;
    int64_t step = follows_in_gop ? picture.display_order - before->display_order : INT64_MAX;
    check->is_reordered |= step < 0;
    /* A step that is no larger than an earlier one leaves no room for a picture in between. */
    check->may_be_overtaken = max_num_reorder > 0 && !check->is_reordered && step > 1 &&
                              (step > check->least_step || !check->least_step);
    if (follows_in_gop && (step < check->least_step || !check->least_step))
        check->least_step = step;
    check->recent[check->picture_count++ % RING] = picture;
    return VT_OK;
}

VtStatus vt_table_check_packet(VtTableCheck *check, int32_t number, const VtPacketInfo *info,
                               VtError *error) {
    const VtIndexHeader *header = &check->index->header;
    const VtPacket *entry = vt_packet_at(check->index, number);
    if (info->is_random_access && entry->flags & VT_PACKET_KEY) {
        check->keyframe = number;
        check->is_reordered = false;
        check->least_step = 0;
    }
    VT_TRY(vt_check_parameter_sets(header, info, number - check->keyframe, error));
    bool is_leading = entry->flags & VT_PACKET_LEADING;
    check->met_damage =
        info->is_malformed || (info->lacks_reference && !is_leading) || (check->met_damage && !info->is_idr);
    if (check->met_damage) {
        check->may_be_overtaken = false;
        check->picture_count = 0;
        return VT_OK;
    }
    if (is_leading && entry->frame < check->first_frame)
        return VT_OK;
    if (info->is_splice || info->lacks_reference)
        return contradiction(error, "it was joined within an open GOP");
    if (info->is_irregular || (entry->frame >= 0 && !info->has_output) ||
        (info->drops_prior_pictures && header->reorder_depth > 0 && check->picture_count > 0))
        return contradiction(error, "its samples are not one frame each");
    if (entry->frame < 0 || info->display_order == VT_UNKNOWN_ORDER)
        return VT_OK;
    return check_order(check, (VtShownPicture){info->display_order, entry->frame}, info->max_num_reorder,
                       error);
}

bool vt_table_check_needs(const VtTableCheck *check, int32_t next) {
    enum { PACKETS_AHEAD = 4 };
    const VtIndex *index = check->index;
    int32_t count = index->header.packet_count;
    if (!check->may_be_overtaken || next == count || vt_packet_at(index, next)->flags & VT_PACKET_KEY)
        return false;
    /* If the table reorders this GOP's frames, its times are true PTS and not DTS. */
    for (int32_t p = next; p < VT_MIN(next + PACKETS_AHEAD, count); p++) {
        const VtPacket *packet = vt_packet_at(index, p);
        if (packet->flags & VT_PACKET_KEY)
            break;
        if (packet->frame >= 0 && packet->frame < vt_packet_at(index, p - 1)->frame)
            return false;
    }
    return true;
}
