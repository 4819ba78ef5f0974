/* Some decoders pass over real damage unless they are asked to be strict. */
#ifndef VT_MEDIA_CODEC_STRICTNESS_H
#define VT_MEDIA_CODEC_STRICTNESS_H

#include "media/codec/config.h"

/* Returns the err_recognition for a packet, or for opening the codec if `packet` is NULL. */
int vt_error_recognition(const VtCodecConfig *config, const AVPacket *packet);

#endif
