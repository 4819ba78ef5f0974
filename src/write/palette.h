/* Reduces a frame to 256 colours of its own, for GIF. It does not dither, because that flickers in a video,
 * and makes both the error and the file larger. */
#ifndef VT_WRITE_PALETTE_H
#define VT_WRITE_PALETTE_H

#include "media/ffmpeg/compat.h"

/* This is working memory. Free it with free(). */
typedef struct VtPaletteMaker VtPaletteMaker;

/* Returns NULL when out of memory. */
VtPaletteMaker *vt_palette_maker_new(void);
/* Fills a pal8 frame from an rgb24 frame of the same size. */
void vt_palettise(VtPaletteMaker *maker, const AVFrame *rgb, AVFrame *indexed);

#endif
