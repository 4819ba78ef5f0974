#include "access/raw/raw_reader.h"

#include <inttypes.h>

#include "base/buffer.h"
#include "base/hash.h"
#include "base/util.h"
#include "record/recorder.h"

/* A packet's position is that of its Matroska block. The index's `payload_offset` is only a guess, which is
 * wrong if the first frame's bytes resemble the header's. */
enum { BLOCK_HEADER_BYTES = 4 };

/* It holds one frame at a time, which is still in the processor's cache when it is hashed and converted. */
typedef struct Reader {
    VtSource *source;
    const VtIndex *index;
    int64_t frame_bytes;
    VtImage image;
} Reader;

static int64_t frame_bytes_of(int width, int height) {
    return (int64_t)width * height + 2 * (int64_t)vt_subsampled(width, 1) * vt_subsampled(height, 1);
}

static VtImage image_over(uint8_t *planes, int width, int height) {
    ptrdiff_t luma_bytes = (ptrdiff_t)width * height, chroma_width = vt_subsampled(width, 1);
    return (VtImage){
        vt_raw_recording_description(width, height),
        {planes, planes + luma_bytes, planes + luma_bytes + chroma_width * vt_subsampled(height, 1)},
        {{width}, {chroma_width}, {chroma_width}},
        .display_width = width,
        .display_height = height};
}

static VtStatus load_frame(const Reader *reader, int64_t frame, VtError *error) {
    const VtIndex *index = reader->index;
    if (frame < 0 || frame >= index->header.frame_count)
        return vt_fail(error, VT_ERROR_ARGUMENT, "there is no frame %" PRId64, frame);
    const VtPacket *packet = vt_packet_at(index, vt_frame_at(index, (int32_t)frame)->packet);
    uint8_t *planes = reader->image.planes[0];
    int64_t got;
    VT_TRY(vt_source_read(reader->source, planes, packet->position + BLOCK_HEADER_BYTES, reader->frame_bytes,
                          &got, error));
    if (got < reader->frame_bytes || (uint32_t)vt_hash(0, planes, (size_t)got) != packet->hash)
        return vt_fail(error, VT_ERROR_DECODE, "frame %" PRId64 " has changed since it was written", frame);
    return VT_OK;
}

static VtStatus fill_slots(const Reader *reader, VtConverter *converter, const int64_t *frames,
                           const VtBatch *batch, const VtInterrupt *interrupt, VtError *error) {
    for (size_t place = 0; place < batch->frames_per_clip; place++) {
        if (place == 0 || frames[place] != frames[place - 1])
            VT_TRY(load_frame(reader, frames[place], error));
        VT_TRY(vt_converter_write_to_clips(converter, &reader->image, batch, place, interrupt, error));
    }
    return VT_OK;
}

static VtStatus fill_batch(const Reader *reader, VtConverter *converter, const int64_t *frames,
                           const VtBatch *batch, const VtInterrupt *interrupt, VtError *error) {
    if (!batch->queue.gpu)
        return fill_slots(reader, converter, frames, batch, interrupt, error);
    VT_TRY(vt_launcher_begin(&converter->launcher, batch->queue, batch->clip_count * batch->frames_per_clip,
                             error));
    return vt_launcher_end(converter->launcher,
                           fill_slots(reader, converter, frames, batch, interrupt, error), error);
}

VtStatus vt_raw_read(VtConverter *converter, VtSource *source, const VtIndex *index, const int64_t *frames,
                     const VtBatch *batch, const VtInterrupt *interrupt, VtError *error) {
    int width = index->header.width, height = index->header.height;
    int64_t frame_bytes = frame_bytes_of(width, height);
    if (vt_packet_at(index, 0)->size != frame_bytes)
        return vt_fail(error, VT_ERROR_DECODE, "its packets are not raw planes");
    VT_TRY(vt_batch_check(batch, width, height, error));
    VtBuffer *planes = vt_buffer_new((size_t)frame_bytes);
    if (!planes)
        return vt_fail_memory(error);
    Reader reader = {source, index, frame_bytes, image_over(vt_buffer_data(planes), width, height)};
    VtStatus status = fill_batch(&reader, converter, frames, batch, interrupt, error);
    vt_buffer_release(planes);
    return status;
}
