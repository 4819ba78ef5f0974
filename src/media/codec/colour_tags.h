/* Gives each decoded frame the colour tags that hold for it, whatever FFmpeg's version and number of threads.
 */
#ifndef VT_MEDIA_CODEC_COLOUR_TAGS_H
#define VT_MEDIA_CODEC_COLOUR_TAGS_H

#include "media/codec/config.h"

/* These are the tags of the latest keyframe. They are zero until there is one. */
typedef struct VtKeyframeTags {
    enum AVColorRange range;
    enum AVColorTransferCharacteristic transfer;
} VtKeyframeTags;

/* Call this for each frame, in display order. */
void vt_complete_colour_tags(AVFrame *frame, const VtCodecConfig *config, VtKeyframeTags *keyframe);

#endif
