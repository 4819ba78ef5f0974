/* Note: withholding.
 *
 * Dropping disposable packets leaves every picture that claims to be a reference. In a hierarchical stream a
 * frame depends on few of those, and some encoders mark every picture as one. So before an exact pass sends
 * HEVC or AV1 packets, it reads a window of them ahead with a copy of the header parser. That lists each
 * coded picture with its references: the reference picture set in HEVC, and the slots that ref_frame_idx
 * names in AV1. Only the closure of the wanted frames is decoded, and the other pictures are withheld. An AV1
 * packet holds several frames, so the withheld ones are cut out of it. The window keeps its packets, so none
 * is read twice.
 *
 * The closure also starts from each packet that leaves other state in the codec. If decoding goes on after
 * the window, it starts from every picture that the codec then holds as well, so what follows need not know
 * what was withheld. In HEVC it includes enough pictures for each to get its POC. It may begin at an IRAP
 * picture that the container does not list.
 *
 * A codec may invent a missing reference and say nothing, so the headers must prove that a picture is not
 * needed. A window that has damage, a splice, layers or a header that we cannot follow withholds nothing. Nor
 * do NVDEC, AV1 decoders other than libdav1d, and H.264, whose list order and gap handling depend on pictures
 * that a slice does not use. A run that fails is recovered without withholding, and its GOP decoder never
 * withholds again.
 *
 * Damage inside a withheld picture goes unseen. Requests that replace or conceal damaged frames must give the
 * same answer whatever else they ask for, so they do not withhold. */
#ifndef VT_ACCESS_GOP_LOOKAHEAD_H
#define VT_ACCESS_GOP_LOOKAHEAD_H

#include "access/gop/closure.h"
#include "access/gop/pass.h"

typedef struct VtWindowPacket {
    AVPacket *packet;
    int first_picture, picture_count; /* These give its pictures in the span. */
} VtWindowPacket;

/* It belongs to one pass. Only its own functions change it. */
struct VtLookahead {
    bool is_active; /* It reads another window when this one ends. */
    int32_t first_packet;
    VtWindowPacket *packets;
    int packet_count;
    VtPictureSpan span;
    size_t packet_capacity, candidate_capacity;
    bool has_closure; /* The span says which of the window's pictures are needed. */
    int restart;      /* If this is not 0, the codec is flushed before the picture at this position. */
    bool leaves_gaps; /* After the window, the codec lacks a picture that a later one may need. */
    bool has_withheld;
};

/* What becomes of a packet. */
typedef enum VtVerdict {
    VT_VERDICT_NONE, /* There is no closure for it. */
    VT_VERDICT_WITHHELD,
    VT_VERDICT_HIDDEN, /* Its frame is withheld, but a hidden frame in it is needed. */
    VT_VERDICT_SHOWN,
} VtVerdict;

VtLookahead vt_lookahead(const VtPass *pass, VtPassStart start);
void vt_lookahead_clear(VtLookahead *ahead);

/* Call this for each packet before the GOP decoder parses it. It reads a window if one begins here, and then
 * replaces `*packet` with the window's own. */
VtStatus vt_lookahead_advance(VtLookahead *ahead, VtPass *pass, AVPacket **packet, int32_t number);
/* Returns the window's packet with this number, or NULL. It is valid until the next window is read. */
AVPacket *vt_lookahead_packet(const VtLookahead *ahead, int32_t number);
VtVerdict vt_lookahead_verdict(const VtLookahead *ahead, int32_t number);
/* Cuts the withheld frames out of a packet that is about to be sent, and flushes the codec if decoding starts
 * here. Call it once, and only if the packet's verdict is VT_VERDICT_HIDDEN or VT_VERDICT_SHOWN. */
VtStatus vt_lookahead_prepare(const VtLookahead *ahead, VtPass *pass, int32_t number);
/* Returns true if the codec has all that it needs for the packets from this one on. */
bool vt_lookahead_can_resume_at(const VtLookahead *ahead, int32_t number);

#endif
