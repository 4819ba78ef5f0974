/* The coded pictures of an HEVC or AV1 packet, each with the earlier pictures that it refers to. A parser
 * numbers the pictures from 1, in decoding order. */
#ifndef VT_MEDIA_BITSTREAM_CODED_PICTURE_H
#define VT_MEDIA_BITSTREAM_CODED_PICTURE_H

#include "media/bitstream/nal_state.h"

/* How an HEVC picture gets its POC, by section 8.3.1 of H.265. It is all zeros for AV1. */
typedef struct VtPocDerivation {
    int64_t poc, prev_tid0_poc;
    int max_pic_order_cnt_lsb;
    bool is_tid0;    /* It becomes the prevTid0Pic of the pictures after it. */
    bool resets_poc; /* Its POC does not follow from `prev_tid0_poc`. */
} VtPocDerivation;

/* In AV1, a frame header with show_existing_frame counts as a picture too. */
typedef struct VtCodedPicture {
    int64_t references[VT_MAX_REFERENCES];
    int reference_count;
    uint16_t used;            /* There is a bit for each reference that it uses, and does not merely keep. */
    bool is_shown;            /* If the packet yields a frame, it is this picture. */
    int begin, end;           /* In AV1, these are the offsets in the packet between which its OBUs lie. */
    bool is_irap, is_leading; /* These and `order` are for HEVC. */
    VtPocDerivation order;
} VtCodedPicture;

/* A temporal unit has room for a hidden frame in each of AV1's eight slots, and encoders need no more. */
enum { VT_MAX_PICTURES_IN_PACKET = 16 };

typedef struct VtPictureList {
    VtCodedPicture pictures[VT_MAX_PICTURES_IN_PACKET];
    int count;
    bool is_incomplete; /* The packet may have pictures or dependencies that are not listed. */
    /* Besides pictures, the packet leaves other state in the decoder, such as a parameter set. */
    bool leaves_state;
    bool allows_long_term; /* In HEVC, its SPS allows long-term references. */
} VtPictureList;

/* Appends a picture to a list, which may be NULL. */
static inline void vt_list_picture(VtPictureList *list, const VtCodedPicture *picture) {
    if (list && list->count < VT_MAX_PICTURES_IN_PACKET)
        list->pictures[list->count++] = *picture;
    else if (list)
        list->is_incomplete = true;
}

/* A picture has room for VT_MAX_REFERENCES of these. */
static inline void vt_add_reference(VtCodedPicture *picture, int64_t number, bool is_used) {
    picture->used |= (uint16_t)(is_used << picture->reference_count);
    picture->references[picture->reference_count++] = number;
}

#endif
