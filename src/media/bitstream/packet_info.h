/* What a packet's own headers say about it, and what a parser remembers from packet to packet. */
#ifndef VT_MEDIA_BITSTREAM_PACKET_INFO_H
#define VT_MEDIA_BITSTREAM_PACKET_INFO_H

#include "base/orientation.h"
#include "media/ffmpeg/compat.h"

typedef struct VtPacketInfo {
    bool is_malformed;
    bool has_output;   /* The packet yields a frame. */
    bool is_irregular; /* Only decoding can tell which frames this packet and its neighbours yield. */
    /* Decoding may start here, and then every frame from this one on, in display order, is exact. */
    bool is_random_access;
    /* It is a random access point where the picture order restarts: an IDR picture, or another codec's
     * equivalent. */
    bool is_idr;
    bool is_recovery_point;    /* Decoding that starts here may become exact some frames later. */
    bool is_disposable;        /* Nothing depends on this packet. */
    bool is_b_picture;         /* In MPEG-1, 2 and 4, it is displayed before the latest I or P picture. */
    bool drops_prior_pictures; /* In HEVC, frames that are still waiting for output are thrown away. */
    int pictures;              /* This counts the frames or fields that begin in the packet. */
    /* These are hashes of the sequence headers and picture parameter sets in the packet, or 0 if it has none.
     */
    uint32_t sequence_hash, pps_hash;
    int slice_offset;  /* In H.264 and HEVC, the first slice's NAL unit begins here. */
    int width, height; /* In AV1, this is the size in the packet's sequence header, or 0. */
} VtPacketInfo;

/* The fields of AV1's sequence header that are needed to read its frame headers. */
typedef struct VtAv1Sequence {
    bool is_known;
    bool is_simple; /* The stream has no decoder model, frame IDs or layers. */
    bool reduced_still_picture_header;
    int seq_force_screen_content_tools, seq_force_integer_mv, order_hint_bits;
} VtAv1Sequence;

/* What a bitstream has said about displaying its pictures. Each field is zero until it does. */
typedef struct VtDisplayMetadata {
    int32_t matrix[VT_DISPLAY_MATRIX_SIZE]; /* It has the form of a container's display matrix. */
    double mastering_nits, content_nits;
} VtDisplayMetadata;

/* This is larger than any declared depth of reordering. */
enum { VT_REORDERING_UNDECLARED = 256 };

typedef struct VtHeaderParser {
    enum AVCodecID codec;
    int length_size;     /* Each NAL unit follows a length of this many bytes, or a start code if it is 0. */
    int top_temporal_id; /* This is HEVC's highest sub-layer, or -1 until it is known. */
    int max_num_reorder; /* This is the lowest depth of reordering that any H.264 or HEVC SPS has declared. */
    VtAv1Sequence av1;
    VtDisplayMetadata display;
} VtHeaderParser;

#endif
