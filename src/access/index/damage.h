/* Note: damage.
 *
 * The index does not hold reference lists, so a picture is assumed to depend on every packet from the
 * keyframe where its decoding starts up to its own. There are two exceptions. Nothing depends on a disposable
 * packet. And the trailing pictures of a GOP do not depend on its leading pictures.
 *
 * A leading picture follows its keyframe in decoding order but is displayed before it. Its decoding starts at
 * the previous keyframe, so damage in one GOP reaches the leading pictures of the next.
 *
 * Damage that only decoding reveals is not seen in a picture that is withheld, and then it spoils nothing.
 * See the note "Withholding". */
#ifndef VT_ACCESS_INDEX_DAMAGE_H
#define VT_ACCESS_INDEX_DAMAGE_H

#include <stdbool.h>
#include <stdint.h>

/* A packet that is damaged or lost. */
typedef struct VtDamage {
    int32_t packet;
    bool is_disposable;
    int32_t
        leads_keyframe; /* If it is a leading picture, this is its keyframe's packet. Otherwise it is -1. */
} VtDamage;

/* Returns true if the damage may spoil the picture in `packet`, whose decoding starts at `start_packet`. */
static inline bool vt_damage_reaches(VtDamage damage, int32_t packet, int32_t start_packet) {
    if (damage.packet == packet)
        return true;
    return !damage.is_disposable && start_packet <= damage.packet && damage.packet < packet &&
           damage.leads_keyframe != start_packet;
}

#endif
