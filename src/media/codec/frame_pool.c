#include "media/codec/frame_pool.h"

#include <libavutil/avstring.h>
#include <libavutil/imgutils.h>
#include <stdatomic.h>
#include <string.h>

#include "base/buffer.h"
#include "base/util.h"

/* This is the widest vector that FFmpeg uses, and so the furthest that it reads past a plane. */
enum { ALIGNMENT = 64 };
enum { BLOCK_ROWS = 16, PAGE = 4096, STAGGER_STEPS = 16 };

/* A new frame gets this mark at the end of each row of blocks, and decoding overwrites it. The marks'
 * positions are stored before the first plane, because the frame is cropped before it comes out. */
static const uint64_t mark = 0xE3179A4CD1F5286BU;

typedef struct Marks {
    int count, height;
    ptrdiff_t offset, stride;
} Marks;

static Marks marks_for(const AVFrame *frame, const AVPixFmtDescriptor *layout) {
    ptrdiff_t last = (ptrdiff_t)frame->width * layout->comp[0].step - (ptrdiff_t)sizeof mark;
    return (Marks){last >= 0 ? (frame->height + BLOCK_ROWS - 1) / BLOCK_ROWS : 0, frame->height,
                   frame->data[0] - frame->buf[0]->data + last, frame->linesize[0]};
}

/* The marks alternate between the two fields. */
static ptrdiff_t mark_offset(const Marks *marks, int nth) {
    int row = nth * BLOCK_ROWS + BLOCK_ROWS / 2 + nth % 2;
    return marks->offset + marks->stride * VT_MIN(row, marks->height - 1);
}

static void release(void *buffer, uint8_t *data) {
    (void)data;
    vt_buffer_release(buffer);
}

static int allocate(AVCodecContext *context, AVFrame *frame, int flags) {
    (void)flags;
    const AVPixFmtDescriptor *layout = av_pix_fmt_desc_get(frame->format);
    int planes = av_pix_fmt_count_planes(frame->format);
    if (!layout || planes < 1 || planes > 4)
        return AVERROR(EINVAL);
    int width = frame->width, height = frame->height, ignored[AV_NUM_DATA_POINTERS];
    avcodec_align_dimensions2(context, &width, &height, ignored);
    /* Some decoders assume that the chroma stride is an exact fraction of the luma stride. */
    width = (int)vt_round_up((size_t)width, (size_t)ALIGNMENT << layout->log2_chroma_w);
    if (av_image_fill_linesizes(frame->linesize, frame->format, width) < 0)
        return AVERROR(EINVAL);
    /* Pooled blocks begin on a page boundary. If frames did too, each would compete with its references for
     * the same cache sets, so their starts are staggered. */
    static atomic_uint made;
    size_t skew = (size_t)(made++ % STAGGER_STEPS) * (PAGE / STAGGER_STEPS);
    size_t starts[5] = {ALIGNMENT + skew};
    for (int plane = 0; plane < planes; plane++) {
        size_t rows = (size_t)AV_CEIL_RSHIFT(height, plane == 1 || plane == 2 ? layout->log2_chroma_h : 0);
        starts[plane + 1] = starts[plane] + rows * (size_t)frame->linesize[plane] + (size_t)2 * ALIGNMENT;
    }
    if (layout->flags & AV_PIX_FMT_FLAG_PAL) {
        starts[planes + 1] = starts[planes] + AVPALETTE_SIZE;
        planes++;
    }
    VtBuffer *buffer = starts[planes] <= INT_MAX ? vt_buffer_new(starts[planes] + PAGE - skew) : NULL;
    frame->buf[0] =
        buffer ? av_buffer_create(vt_buffer_data(buffer), (int)starts[planes], release, buffer, 0) : NULL;
    if (!frame->buf[0]) {
        vt_buffer_release(buffer);
        return AVERROR(ENOMEM);
    }
    for (int plane = 0; plane < planes; plane++)
        frame->data[plane] = frame->buf[0]->data + starts[plane];
    frame->extended_data = frame->data;
    Marks marks = marks_for(frame, layout);
    memcpy(frame->buf[0]->data, &marks, sizeof marks);
    for (int i = 0; i < marks.count; i++)
        memcpy(frame->buf[0]->data + mark_offset(&marks, i), &mark, sizeof mark);
    if (context->opaque)
        av_buffer_replace((AVBufferRef **)context->opaque, frame->buf[0]);
    return 0;
}

static int allocate_black(AVCodecContext *context, AVFrame *frame, int flags) {
    int result = avcodec_default_get_buffer2(context, frame, flags);
    if (result < 0)
        return result;
    ptrdiff_t strides[4] = {frame->linesize[0], frame->linesize[1], frame->linesize[2], frame->linesize[3]};
    /* A decoder may also predict from the padding. */
    for (int i = 0; i < AV_NUM_DATA_POINTERS && frame->buf[i]; i++)
        memset(frame->buf[i]->data, 0, frame->buf[i]->size);
    av_image_fill_black(frame->data, strides, frame->format, frame->color_range, frame->width, frame->height);
    return result;
}

void vt_use_black_frames(AVCodecContext *context) { vt_set_frame_allocator(context, allocate_black); }

void vt_use_pooled_frames(AVCodecContext *context, AVBufferRef **latest) {
    /* Each of these writes every block of a frame, but may stop at damage without saying so. */
    if (!av_match_name(context->codec->name, "h264,hevc,vp8,mjpeg"))
        return;
    vt_set_frame_allocator(context, allocate);
    context->opaque = (void *)latest;
    /* Error concealment would paint over the marks, and frame threads can lose the flag that reports it. */
    if (context->thread_count > 1)
        context->error_concealment = 0;
}

bool vt_is_unfinished(const AVBufferRef *picture) {
    Marks marks;
    memcpy(&marks, picture->data, sizeof marks);
    for (int i = 0; i < marks.count; i++)
        if (memcmp(picture->data + mark_offset(&marks, i), &mark, sizeof mark) == 0)
            return true;
    return false;
}

void vt_flag_if_unfinished(const AVCodecContext *context, AVFrame *frame) {
    if (context->get_buffer2 == allocate && vt_is_unfinished(frame->buf[0]))
        frame->flags |= AV_FRAME_FLAG_CORRUPT;
}
