/* Reads any audio packet by its number. */
#ifndef VT_AUDIO_PACKETS_H
#define VT_AUDIO_PACKETS_H

#include "audio/index.h"

/* A seek lands only roughly, so a packet is recognised by its position and its hash. */
typedef struct VtAudioPacketReader {
    VtAudioTrack *track;
    const VtAudioIndex *index;
    int32_t next; /* The demuxer gives this packet next. It is -1 if that is not known. */
} VtAudioPacketReader;

/* Tells a remote source that the packets from `first` up to `end` are about to be read. */
VtStatus vt_audio_packets_prefetch(const VtAudioPacketReader *reader, int32_t first, int32_t end,
                                   VtError *error);
/* The packet is left empty if the file ends before it does. */
VtStatus vt_audio_packets_read(VtAudioPacketReader *reader, int32_t number, AVPacket *packet,
                               const VtInterrupt *interrupt, VtError *error);

#endif
