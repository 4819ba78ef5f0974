#include "access/indexer/splices.h"

#include "base/util.h"

/* Encoders raise the POC by at most this much from one frame to the next. */
enum { LARGEST_USUAL_STEP = 2 };

typedef struct Gop {
    int32_t key, leading_end,
        end; /* Its leading pictures are the packets after `key`, up to `leading_end`. */
    int64_t first_order, last_order;
    bool lacks_leading_reference;
    bool is_damaged; /* Damage has reached one of its trailing pictures. */
} Gop;

static bool begins_gop(const VtPacketRecord *record) {
    return record->is_random_access || record->is_recovery_point;
}

static bool is_leading(const VtPacketRecord *record, const VtPacketRecord *key) {
    return record->display_order != VT_UNKNOWN_ORDER && record->display_order < key->display_order;
}

static Gop read_gop(const VtIndexBuilder *build, int32_t key) {
    Gop gop = {.key = key,
               .leading_end = key + 1,
               .end = key,
               .first_order = INT64_MAX,
               .last_order = VT_UNKNOWN_ORDER};
    do {
        const VtPacketRecord *record = &build->records[gop.end];
        if (record->display_order != VT_UNKNOWN_ORDER) {
            gop.first_order = VT_MIN(gop.first_order, record->display_order);
            gop.last_order = VT_MAX(gop.last_order, record->display_order);
        }
        if (gop.end == gop.leading_end && is_leading(record, &build->records[key])) {
            gop.leading_end++;
            gop.lacks_leading_reference |= record->lacks_reference;
        } else {
            gop.is_damaged |= vt_is_known_damage(build, gop.end);
        }
        gop.end++;
    } while (gop.end < build->index->header.packet_count && !begins_gop(&build->records[gop.end]));
    return gop;
}

static void mark_splice(VtIndexBuilder *build, const Gop *gop, bool is_from_damage) {
    VtPacket *packets = build->index->packets;
    packets[gop->key].flags |= VT_PACKET_SPLICE;
    for (int32_t p = gop->key + 1; p < gop->leading_end; p++) {
        VtPacketRecord *record = &build->records[p];
        if (record->is_radl)
            continue;
        record->lacks_reference = false;
        if (is_from_damage)
            packets[p].flags |= VT_PACKET_DAMAGED;
        else if (vt_codec_has_picture_order_count(build->stream->parameters->codec_id))
            record->has_output = false;
        else /* Whether they decode depends on a closed_gop flag. */
            build->needs_counting |= !(packets[p].flags & VT_PACKET_DISCARD);
    }
}

/* Returns true if a packet that lacks its references would be displayed before many of the pictures that were
 * decoded before it. It is then of another recording, and they must be output first. */
static bool joins_within_gop(const VtIndexBuilder *build, int32_t packet) {
    enum { MOST_OVERTAKEN = 3 };
    const VtPacketRecord *records = build->records;
    if (begins_gop(&records[packet]) || records[packet].display_order == VT_UNKNOWN_ORDER ||
        !vt_is_known_damage(build, packet) || vt_is_known_damage(build, packet - 1))
        return false;
    int overtaken = 0;
    for (int32_t p = VT_MAX(packet - VT_MAX_REORDER_DEPTH, build->start); p < packet; p++)
        overtaken += records[p].display_order >= records[packet].display_order;
    return overtaken > MOST_OVERTAKEN;
}

void vt_mark_splices(VtIndexBuilder *build) {
    for (int32_t p = build->start + 1; p < build->index->header.packet_count; p++)
        if (joins_within_gop(build, p))
            build->index->packets[p].flags |= VT_PACKET_SPLICE | VT_PACKET_DAMAGED;
    for (Gop before = read_gop(build, build->start), gop; before.end < build->index->header.packet_count;
         before = gop) {
        gop = read_gop(build, before.end);
        const VtPacketRecord *key = &build->records[gop.key];
        bool is_contiguous = gop.first_order > before.last_order && before.last_order != VT_UNKNOWN_ORDER &&
                             gop.first_order - before.last_order <= LARGEST_USUAL_STEP;
        bool is_broken =
            key->is_splice || key->follows_loss || (gop.lacks_leading_reference && !is_contiguous);
        /* References that damage has left behind would also disturb the pictures after an open keyframe. */
        if ((is_broken || before.is_damaged) && key->is_random_access && !key->is_idr)
            mark_splice(build, &gop, before.is_damaged || key->follows_loss);
    }
}
