/* Decodes a span of one section. Every run has a new decoder, so its samples do not depend on earlier reads.
 */
#ifndef VT_AUDIO_RUN_H
#define VT_AUDIO_RUN_H

#include "audio/output.h"
#include "audio/packets.h"
#include "audio/timeline.h"

/* Adds the section's samples within `wanted` to `output`. If a packet has other samples than an index that is
 * not counted says, it sets `*is_index_wrong` and stops. */
VtStatus vt_audio_run(VtAudioPacketReader *reader, const VtSection *section, VtSpan wanted,
                      VtAudioOutput *output, bool *is_index_wrong, const VtInterrupt *interrupt,
                      VtError *error);

#endif
