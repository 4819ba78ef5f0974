#include "access/gop/closure.h"

#include "base/util.h"
#include "media/ffmpeg/compat.h"

/* The POCs of the needed pictures that have not yet been given a needed prevTid0Pic. */
typedef struct PocRange {
    int64_t lowest, highest;
} PocRange;

static const PocRange no_pocs = {INT64_MAX, INT64_MIN};

/* A slice header has only the low bits of its POC, and the decoder takes the rest from prevTid0Pic. If that
 * picture is withheld, its own prevTid0Pic takes its place. Returns true if that would change a POC. */
static bool anchors_pocs(const VtPocDerivation *order, PocRange pocs) {
    if (!order->is_tid0 || pocs.lowest > pocs.highest)
        return false;
    int64_t reach = order->max_pic_order_cnt_lsb / 2;
    return order->resets_poc || pocs.highest - order->prev_tid0_poc >= reach ||
           order->prev_tid0_poc - pocs.lowest >= reach;
}

static PocRange with_needed_picture(PocRange pocs, const VtPocDerivation *order) {
    if (order->resets_poc)
        return no_pocs;
    if (order->is_tid0)
        pocs = no_pocs;
    return (PocRange){VT_MIN(pocs.lowest, order->poc), VT_MAX(pocs.highest, order->poc)};
}

/* Marks what a picture needs, and lowers `*first_needed` to the position of the earliest of them. */
static void mark_references(const VtPictureSpan *span, const VtCodedPicture *picture, int *first_needed) {
    for (int i = 0; i < picture->reference_count; i++) {
        int at = vt_span_find(span, picture->references[i]);
        if (at >= 0 && (picture->used >> i & 1 || VT_HEVC_NEEDS_KEPT_REFERENCES)) {
            span->candidates[at].is_needed = true;
            *first_needed = VT_MIN(*first_needed, at);
        }
    }
}

/* References point backwards, so one walk from the last picture to the first finds them all. */
int vt_close_over_references(const VtPictureSpan *span) {
    int first_needed = 0;
    while (first_needed < span->count && !span->candidates[first_needed].is_needed)
        first_needed++;
    PocRange pocs = no_pocs;
    /* A decoder skips RASL pictures if the latest IRAP picture that it was given began the sequence. So a
     * leading picture needs its own IRAP picture, and decoding cannot start there. */
    bool needs_leading_picture = span->continues;
    for (int at = span->count - 1; at >= 0; at--) {
        VtCandidate *candidate = &span->candidates[at];
        const VtCodedPicture *picture = &candidate->picture;
        if (picture->is_irap && span->starts_afresh && first_needed >= at && !needs_leading_picture) {
            candidate->is_needed = true;
            return at;
        }
        candidate->is_needed |=
            anchors_pocs(&picture->order, pocs) || (picture->is_irap && needs_leading_picture);
        if (candidate->is_needed) {
            pocs = with_needed_picture(pocs, &picture->order);
            mark_references(span, picture, &first_needed);
        }
        needs_leading_picture = picture->is_leading && (needs_leading_picture || candidate->is_needed);
    }
    return 0;
}
