/* Note: indexing sound.
 *
 * Timestamps cannot number samples: Matroska's are rounded to milliseconds, and a recorder's jitter. So the
 * index has each packet's number of samples, and a sample's place is the sum of those before it.
 *
 * The first packets are decoded, and the others' samples are told from their headers. If a header shows
 * another format, or the codec is not one whose headers are known, all packets are decoded instead. Such an
 * index is *counted*. Reading checks each packet against the index, and counts if one differs. */
#ifndef VT_AUDIO_INDEX_H
#define VT_AUDIO_INDEX_H

#include "audio/codecs.h"
#include "audio/track.h"

enum {
    VT_AUDIO_KEY = 1,
    VT_AUDIO_DAMAGED = 2,
    VT_AUDIO_DISCARDED = 4, /* An edit list cuts it out. */
};

typedef struct VtAudioPacket {
    int64_t position, timestamp; /* They are -1 and AV_NOPTS_VALUE if the demuxer reports none. */
    int32_t size;
    uint32_t hash;         /* It is 0 if the packet was not read. */
    int32_t samples, rate; /* This is what the decoder gives. */
    /* So many samples are left out at its start and at its end: the encoder's delay and padding, and edits.
     */
    int32_t skipped, padding;
    uint32_t flags;
    int64_t
        first_sample; /* vt_audio_lay_out sets this, to the place of its first kept sample in its section. */
} VtAudioPacket;

static inline int32_t vt_kept_samples(const VtAudioPacket *packet) {
    return packet->samples - packet->skipped - packet->padding;
}

typedef struct VtAudioIndex {
    VtAudioPacket *packets;
    int32_t count;
    bool is_counted;
    VtPreroll preroll;
    int channels; /* This and the format are those of the first frame. */
    enum AVSampleFormat sample_format;
} VtAudioIndex;

/* The track's demuxer must stand at the first packet, and is left at the end. The caller frees `packets`. */
VtStatus vt_audio_index_build(VtAudioIndex *index, VtAudioTrack *track, bool counts,
                              const VtInterrupt *interrupt, VtError *error);

uint32_t vt_audio_packet_hash(const AVPacket *packet);
/* Reads a packet of an MP4. It is left empty if the file ends before it does. */
VtStatus vt_audio_read_in_place(VtSource *source, const VtAudioPacket *entry, AVPacket *packet,
                                VtError *error);

#endif
