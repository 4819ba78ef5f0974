#include "media/codec/colour_tags.h"

/* Some decoders overwrite the container's tags even when the bitstream has none. */
static void fill_from_container(AVFrame *frame, const AVCodecParameters *parameters) {
    if (frame->colorspace == AVCOL_SPC_UNSPECIFIED && parameters->color_space != AVCOL_SPC_RGB)
        frame->colorspace = parameters->color_space;
    if (frame->color_primaries == AVCOL_PRI_UNSPECIFIED)
        frame->color_primaries = parameters->color_primaries;
    if (frame->color_trc == AVCOL_TRC_UNSPECIFIED)
        frame->color_trc = parameters->color_trc;
}

/* Only keyframes state VP8's range, or carry the SEI message with a preferred transfer function. FFmpeg's
 * frame threads do not pass either on to each other. */
static void inherit_from_keyframe(AVFrame *frame, enum AVCodecID codec, VtKeyframeTags *keyframe) {
    if (vt_frame_is_key(frame))
        *keyframe = (VtKeyframeTags){frame->color_range, frame->color_trc};
    else if (codec == AV_CODEC_ID_VP8 && keyframe->range)
        frame->color_range = keyframe->range;
    else if ((codec == AV_CODEC_ID_H264 || codec == AV_CODEC_ID_HEVC) && keyframe->transfer)
        frame->color_trc = keyframe->transfer;
}

void vt_complete_colour_tags(AVFrame *frame, const VtCodecConfig *config, VtKeyframeTags *keyframe) {
    fill_from_container(frame, config->parameters);
    inherit_from_keyframe(frame, config->parameters->codec_id, keyframe);
    if (config->preferred_transfer)
        frame->color_trc = config->preferred_transfer;
}
