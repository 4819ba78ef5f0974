/* A pass is one attempt at a run: it seeks or resumes, and then feeds the codec until the run's frames are
 * out. This file has what exact and counted decoding share. Each supplies the rest as a VtPassMethod. */
#ifndef VT_ACCESS_GOP_PASS_H
#define VT_ACCESS_GOP_PASS_H

#include "access/gop/gop_decoder.h"
#include "access/gop/task.h"

/* Says where and how a pass begins. */
typedef struct VtPassStart {
    bool resumes;           /* It continues from the decoder's position, and the other fields are ignored. */
    int32_t keyframes_back; /* It starts this many keyframes before the one that its first frame needs. */
    int threads;
    bool needs_new_codec;
    bool conceals; /* The codec makes the best of damage, and does so repeatably. */
} VtPassStart;

typedef struct VtPass VtPass;
typedef struct VtLookahead VtLookahead;

typedef struct VtPassMethod {
    /* Returns a packet that the method has read ahead, or NULL. The function may be NULL too. */
    AVPacket *(*find_packet)(const VtPass *pass, int32_t number);
    /* Sends a packet to the codec, or drops it. `packet` is NULL if the file ends before it. */
    VtStatus (*send)(VtPass *pass, AVPacket *packet, int32_t number);
    /* Takes the decoder's `picture`, which has just come out with the tag of this packet, or with -1. */
    VtStatus (*take_picture)(VtPass *pass, int32_t packet);
    /* Compares a picture with the next wanted frame. It is also called for the pictures that were held. */
    VtStatus (*offer)(VtPass *pass, VtDecoded decoded);
    /* These two hear that the codec reported an error, and that it has given its last frame. They may be
     * NULL. */
    void (*on_error)(VtPass *pass);
    void (*on_end)(VtPass *pass);
} VtPassMethod;

struct VtPass {
    const VtPassMethod *method;
    VtGopDecoder *gop;
    const VtIndex *index;
    const VtTask *task;
    VtError *error;
    VtLookahead *ahead; /* Only exact decoding has one. */
    size_t next, end;   /* These give the span of the task's wanted frames that is still to come. */
    int32_t last_frame, last_packet;
    int32_t last_dropped_frame;
    bool is_counted, avoids_draining;
    bool met_damage, has_given_up;
};

/* Prepares a pass over the task's pending frames. */
VtPass vt_pass(const VtPassMethod *method, VtGopDecoder *gop, const VtTask *task, VtError *error);
/* Decodes, and leaves the decoder's position valid only if the next run can resume there. Frames that did not
 * come out may be left pending. */
VtStatus vt_pass_run(VtPass *pass, VtPassStart start);

/* The `send` that drops nothing, and ignores errors. */
VtStatus vt_pass_send_unchecked(VtPass *pass, AVPacket *packet, int32_t number);
/* Returns true if the pass has still to deliver this frame, or if the next request is expected to want it. */
bool vt_pass_may_want(const VtPass *pass, int32_t frame);
/* Fails, with a VT_ERROR_OPEN, if the pass is on NVDEC and this packet is not for it. */
VtStatus vt_pass_check_format(const VtPass *pass, const VtPacketInfo *info);
/* Moves past the wanted frames that have an outcome already. Returns true if a frame is still pending. */
bool vt_pass_find_pending(VtPass *pass);
/* Delivers a picture if `is_wanted` says that it is the next wanted frame. Once the run is complete, it holds
 * the picture in case the next run wants it. */
VtStatus vt_pass_deliver_or_hold(VtPass *pass, VtDecoded decoded, bool is_wanted);
/* The `offer` for pictures whose frame number can be trusted. Wanted frames that the picture has overtaken
 * are missing. */
VtStatus vt_pass_offer_by_number(VtPass *pass, VtDecoded decoded);

#endif
