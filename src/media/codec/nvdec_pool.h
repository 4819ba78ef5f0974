/* Note: reusing hardware decoders.
 *
 * Creating a hardware decoder takes far longer than a short read. So a codec context waits in a pool whenever
 * its video does not need it, and serves the next stream of the same codec, format and size. For H.264 that
 * stream may have other parameter sets, as files of another frame rate or quality do. Its first packet must
 * bring them.
 *
 * The decoders that wait on a GPU take at most as many bytes as its pool of memory may. Those bytes are an
 * estimate, since the driver does not tell. */
#ifndef VT_MEDIA_CODEC_NVDEC_POOL_H
#define VT_MEDIA_CODEC_NVDEC_POOL_H

#include "media/codec/config.h"

/* Takes over an intact context. `note` is handed back with it. */
void vt_nvdec_pool_put(AVCodecContext *context, const VtCodecConfig *config, int64_t note);
/* Returns a context that suits the configuration, or NULL. Without a context, `*note` is 0. */
AVCodecContext *vt_nvdec_pool_take(const VtCodecConfig *config, int64_t *note);
/* Frees all pooled decoders. */
void vt_nvdec_empty_pool(void);
/* Sets how many decoders the pool may hold, unless `size` is negative. Returns the limit that is in force. */
int vt_nvdec_pool_size(int size);

#endif
