/* H.264 and HEVC: the types of a packet's NAL units, and the first bits of its slices. */
#include <string.h>

#include "base/hash.h"
#include "base/util.h"
#include "media/bitstream/parser.h"

typedef struct Walk {
    VtHeaderParser *headers;
    VtPacketInfo info;
    int slices;
    bool referenced, predicted, idr, recovers_at_once, recovers_later;
} Walk;

static void add_hash(uint32_t *hash, const uint8_t *nal, int size) {
    while (size > 0 && nal[size - 1] == 0) /* the next start code's, or padding */
        size--;
    *hash = (uint32_t)vt_hash(*hash, nal, (size_t)size) | 1;
}

/* Steps through a NAL unit's bytes, leaving out the 3 that is put after two zeros. Negative at the end. */
static int next_byte(const uint8_t *nal, int size, int *at) {
    if (*at >= 2 && *at < size && nal[*at] == 3 && !nal[*at - 1] && !nal[*at - 2])
        ++*at;
    return *at < size ? nal[(*at)++] : -1;
}

static int64_t read_sei_number(const uint8_t *nal, int size, int *at) {
    int64_t total = 0;
    for (int byte = 255; byte == 255; total += byte) {
        byte = next_byte(nal, size, at);
        if (byte < 0)
            return -1;
    }
    return total;
}

static void add_sei(Walk *walk, const uint8_t *nal, int size) {
    enum { RECOVERY_POINT = 6 };
    bool hevc = walk->headers->codec == AV_CODEC_ID_HEVC;
    for (int at = 1 + hevc; at + 2 < size;) {
        int64_t type = read_sei_number(nal, size, &at), length = read_sei_number(nal, size, &at);
        uint8_t payload[24]; /* as much as is read of any message */
        VtBits bits = {payload, 0, 0};
        for (int byte; length-- > 0 && (byte = next_byte(nal, size, &at)) >= 0;)
            if (bits.size < (int64_t)sizeof payload)
                payload[bits.size++] = (uint8_t)byte;
        if (type == RECOVERY_POINT && !hevc && bits.size > 0) {
            /* A count of zero frames, then the flag that promises an exact match. */
            walk->recovers_at_once = payload[0] >> 6 == 3;
            walk->recovers_later = !walk->recovers_at_once;
        } else {
            vt_display_read_sei(&walk->headers->display, type, &bits);
        }
    }
}

static void add_sequence(Walk *walk, const uint8_t *nal, int size) {
    VtHeaderParser *headers = walk->headers;
    bool hevc = headers->codec == AV_CODEC_ID_HEVC;
    uint8_t plain[512];
    VtBits bits = {plain, 0, 0};
    for (int at = 1 + hevc; at < size && bits.size < (int64_t)sizeof plain; bits.size++)
        plain[bits.size] = (uint8_t)next_byte(nal, size, &at);
    int declared = hevc ? vt_hevc_declared_reordering(&bits) : vt_h264_declared_reordering(&bits);
    headers->max_num_reorder = VT_MIN(headers->max_num_reorder, declared);
    add_hash(&walk->info.sequence_hash, nal, size);
}

/* Returns whether it was a slice. */
static bool add_h264(Walk *walk, const uint8_t *nal, int size) {
    enum {
        SLICE = 1,
        PARTITION_A = 2,
        IDR = 5,
        SEI = 6,
        SPS = 7,
        PPS = 8,
        END_OF_SEQUENCE = 10,
        END_OF_STREAM = 11
    };
    int type = nal[0] & 31;
    if (type == SEI)
        add_sei(walk, nal, size);
    else if (type == SPS)
        add_sequence(walk, nal, size);
    else if (type == PPS)
        add_hash(&walk->info.pps_hash, nal, size);
    walk->referenced |= type == END_OF_SEQUENCE || type == END_OF_STREAM;
    if (type != SLICE && type != PARTITION_A && type != IDR)
        return false;
    VtBits bits = {nal + 1, size - 1, 0};
    walk->info.pictures += vt_bits_golomb(&bits) == 0;
    uint32_t slice_type = vt_bits_golomb(&bits);
    walk->predicted |= slice_type % 5 != 2;
    walk->referenced |= nal[0] >> 5 != 0;
    walk->idr |= type == IDR;
    return true;
}

static bool add_hevc(Walk *walk, const uint8_t *nal, int size) {
    enum {
        LAST_ORDINARY = 9,
        BLA_FIRST = 16,
        IDR_FIRST = 19,
        CRA = 21,
        SPS = 33,
        PPS = 34,
        END_OF_SEQUENCE = 36,
        END_OF_STREAM = 37,
        PREFIX_SEI = 39
    };
    int type = nal[0] >> 1 & 63;
    if (size < 2 || nal[0] & 1 || nal[1] >> 3) /* FFmpeg shows the base layer */
        return false;
    walk->referenced |= type == END_OF_SEQUENCE || type == END_OF_STREAM;
    if (size < 3)
        return false;
    if (type == SPS) {
        add_sequence(walk, nal, size);
        walk->headers->top_temporal_id = VT_MAX(walk->headers->top_temporal_id, nal[2] >> 1 & 7);
    } else if (type == PPS) {
        add_hash(&walk->info.pps_hash, nal, size);
    } else if (type == PREFIX_SEI) {
        add_sei(walk, nal, size);
    }
    if (type > CRA || (type > LAST_ORDINARY && type < BLA_FIRST))
        return false;
    walk->info.pictures += nal[2] >> 7;
    if (type >= BLA_FIRST) {
        walk->recovers_at_once = true;
        walk->idr |= type >= IDR_FIRST && type < CRA;
        walk->info.is_irregular |= type < IDR_FIRST; /* a splice, whose leading pictures are not shown */
        walk->info.drops_prior_pictures |= type < CRA && nal[2] & 0x40;
        walk->referenced = true;
    } else {
        /* An even type is unreferenced only within its own sub-layer. */
        walk->referenced |= type % 2 == 1 || (nal[1] & 7) - 1 != walk->headers->top_temporal_id;
        walk->predicted = true;
    }
    return true;
}

static void add_nal(Walk *walk, const uint8_t *data, int offset, int size) {
    if (size <= 0)
        return;
    const uint8_t *nal = data + offset;
    if (nal[0] & 0x80)
        walk->info.is_malformed = true;
    else if ((walk->headers->codec == AV_CODEC_ID_H264 ? add_h264 : add_hevc)(walk, nal, size) &&
             walk->slices++ == 0)
        walk->info.slice_offset = offset;
}

static void walk_start_codes(Walk *walk, const uint8_t *data, int size) {
    int at = vt_after_start_code(data, 0, size);
    walk->info.is_malformed |= at == size;
    while (at < size) {
        int next = vt_after_start_code(data, at, size);
        add_nal(walk, data, at, (next < size ? next - 3 : size) - at);
        at = next;
    }
}

static void walk_lengths(Walk *walk, const uint8_t *data, int size, int whole_size) {
    int length_size = walk->headers->length_size;
    for (int at = 0; size - at > length_size;) {
        int64_t length = 0;
        for (int i = 0; i < length_size; i++)
            length = length << 8 | data[at++];
        if (length > whole_size - at || (length == 0 && !walk->slices)) {
            walk->info.is_malformed = true;
            return;
        }
        add_nal(walk, data, at, (int)VT_MIN(length, size - at));
        at += (int)length;
    }
}

/* Takes `count` NAL units behind two-byte lengths, and returns where they end. */
static int walk_list(Walk *walk, const uint8_t *data, int size, int at, int count) {
    for (; count > 0 && at + 2 <= size; count--) {
        int length = data[at] << 8 | data[at + 1];
        add_nal(walk, data, at + 2, VT_MIN(length, size - at - 2));
        at += 2 + length;
    }
    return at;
}

void vt_nal_init(VtHeaderParser *headers, const uint8_t *extradata, int size) {
    Walk walk = {.headers = headers};
    if (size < 7)
        return;
    if (!extradata[0] && !extradata[1] && extradata[2] <= 1) {
        walk_start_codes(&walk, extradata, size);
    } else if (headers->codec == AV_CODEC_ID_H264 && extradata[0] == 1) {
        /* avcC: 5 bytes, a count, and the sequence parameter sets. */
        headers->length_size = (extradata[4] & 3) + 1;
        walk_list(&walk, extradata, size, 6, extradata[5] & 31);
    } else if (headers->codec == AV_CODEC_ID_HEVC && size >= 23) {
        /* hvcC: 23 bytes, then lists that each have a type and a count. */
        headers->length_size = (extradata[21] & 3) + 1;
        for (int at = 23, lists = extradata[22]; lists > 0 && at + 3 <= size; lists--)
            at = walk_list(&walk, extradata, size, at + 3, extradata[at + 1] << 8 | extradata[at + 2]);
    }
}

VtPacketInfo vt_nal_inspect(VtHeaderParser *headers, const uint8_t *data, int size, int whole_size) {
    Walk walk = {.headers = headers};
    if (headers->length_size)
        walk_lengths(&walk, data, size, whole_size);
    else
        walk_start_codes(&walk, data, size);
    VtPacketInfo info = walk.info;
    info.has_output = walk.slices > 0;
    info.is_idr = walk.idr;
    info.is_random_access = info.has_output && (walk.idr || (walk.recovers_at_once && !walk.predicted));
    info.is_recovery_point = info.has_output && !info.is_random_access &&
                             (walk.recovers_at_once || walk.recovers_later || !walk.predicted);
    info.is_disposable =
        info.has_output && !walk.referenced && !info.is_malformed && !info.sequence_hash && !info.pps_hash;
    return info;
}
