#include "audio/output.h"

#include "base/util.h"
#include "media/ffmpeg/log.h"

/* libswresample's default filter has this many taps, and more in proportion where it lowers the rate. */
enum { FILTER_TAPS = 32 };
#define FILTER_CUTOFF 0.97
enum { BLOCK_SAMPLES = 4096 };

/* ---- Mixing ---- */

/* A WAV file often states no layout. */
static void layout_of(AVChannelLayout *layout, const AVChannelLayout *stated) {
    if (stated->order == AV_CHANNEL_ORDER_NATIVE)
        *layout = *stated;
    else
        av_channel_layout_default(layout, stated->nb_channels);
}

/* Mono is the mean of the channels, and goes to every channel. Any other change is libswresample's, scaled so
 * that it cannot clip. That is unless the power is to be kept. */
static VtStatus find_weights(VtAudioOutput *output, const AVFrame *frame, VtError *error) {
    AVChannelLayout from, to;
    layout_of(&from, &frame->ch_layout);
    int inputs = from.nb_channels, channels = output->room.channels;
    bool keeps_power = output->room.keeps_power;
    if (output->weights_for == channels && output->weights_keep_power == keeps_power &&
        output->layout.nb_channels == inputs && output->layout.u.mask == from.u.mask)
        return VT_OK;
    output->weights_for = 0;
    free(output->weights);
    output->weights = vt_array_new((size_t)VT_MAX_CHANNELS * VT_MAX_CHANNELS, sizeof *output->weights);
    if (!output->weights)
        return vt_fail_memory(error);
    av_channel_layout_default(&to, channels);
    if (inputs == channels || (!keeps_power && (inputs == 1 || channels == 1))) {
        for (int c = 0; c < channels; c++)
            for (int input = 0; input < inputs; input++)
                output->weights[c * VT_MAX_CHANNELS + input] = inputs == channels ? input == c : 1.0 / inputs;
    } else if (from.order != AV_CHANNEL_ORDER_NATIVE || to.order != AV_CHANNEL_ORDER_NATIVE ||
               swr_build_matrix2(&from, &to, M_SQRT1_2, M_SQRT1_2, 0, keeps_power ? INT_MAX : 1, 1,
                                 output->weights, VT_MAX_CHANNELS, AV_MATRIX_ENCODING_NONE, NULL) < 0) {
        return vt_fail(error, VT_ERROR_DECODE, "there is no usual way to mix its %d channels to %d", inputs,
                       channels);
    }
    output->layout = from;
    output->weights_for = channels;
    output->weights_keep_power = keeps_power;
    return VT_OK;
}

/* With a constant step the compiler vectorises these loops. */
#define ADD_SCALED(Type, zero, full_scale)                                                                   \
    do {                                                                                                     \
        const Type *restrict typed = (const Type *)data + first;                                             \
        const float scale = (float)(weight / (full_scale));                                                  \
        if (step == 1)                                                                                       \
            for (ptrdiff_t i = 0; i < count; i++)                                                            \
                out[i] += ((float)typed[i] - (zero)) * scale;                                                \
        else                                                                                                 \
            for (ptrdiff_t i = 0; i < count; i++)                                                            \
                out[i] += ((float)typed[i * step] - (zero)) * scale;                                         \
    } while (0)

static void add_channel(float *restrict out, const AVFrame *frame, int channel, double weight,
                        ptrdiff_t first, ptrdiff_t count) {
    bool is_planar = av_sample_fmt_is_planar((enum AVSampleFormat)frame->format);
    const uint8_t *data = frame->extended_data[is_planar ? channel : 0];
    const ptrdiff_t step = is_planar ? 1 : frame->ch_layout.nb_channels;
    first = first * step + (is_planar ? 0 : channel);
    switch (av_get_packed_sample_fmt((enum AVSampleFormat)frame->format)) {
    case AV_SAMPLE_FMT_U8: ADD_SCALED(uint8_t, 128, 0x1p7); break;
    case AV_SAMPLE_FMT_S16: ADD_SCALED(int16_t, 0, 0x1p15); break;
    case AV_SAMPLE_FMT_S32: ADD_SCALED(int32_t, 0, 0x1p31); break;
    case AV_SAMPLE_FMT_S64: ADD_SCALED(int64_t, 0, 0x1p63); break;
    case AV_SAMPLE_FMT_DBL: ADD_SCALED(double, 0, 1); break;
    default: ADD_SCALED(float, 0, 1); break;
    }
}

/* Adds to planes that are zero. */
static void mix(const VtAudioOutput *output, float *planes, int64_t stride, const AVFrame *frame, int first,
                int count) {
    for (int c = 0; c < output->room.channels; c++) {
        for (int input = 0; input < frame->ch_layout.nb_channels; input++) {
            double weight = output->weights[c * VT_MAX_CHANNELS + input];
            if (weight != 0)
                add_channel(planes + c * stride, frame, input, weight, first, count);
        }
    }
}

/* ---- Resampling ---- */

static void advance(VtSamples *room, int64_t count) {
    room->data += count;
    room->count -= count;
}

/* The scratch memory has a block of each channel's input, and then one of each channel's output. Without
 * input, this flushes the resampler. */
static VtStatus resample(VtAudioOutput *output, int input_count, VtError *error) {
    VtSamples *room = &output->room;
    const uint8_t *inputs[VT_MAX_CHANNELS];
    uint8_t *outputs[VT_MAX_CHANNELS];
    float *resampled = output->scratch + (ptrdiff_t)room->channels * BLOCK_SAMPLES;
    for (ptrdiff_t c = 0; c < room->channels; c++) {
        inputs[c] = (const uint8_t *)(output->scratch + c * BLOCK_SAMPLES);
        outputs[c] = (uint8_t *)(resampled + c * BLOCK_SAMPLES);
    }
    bool flushes = input_count == 0;
    for (int made = BLOCK_SAMPLES; room->count > 0 && (made == BLOCK_SAMPLES || (flushes && made > 0));
         input_count = 0) {
        made = swr_convert(output->resampler, outputs, BLOCK_SAMPLES, flushes ? NULL : inputs, input_count);
        if (made < 0)
            return vt_fail(error, VT_ERROR_DECODE, "its audio cannot be resampled: %s", av_err2str(made));
        int64_t dropped = VT_MIN(made, output->to_drop), kept = VT_MIN(made - dropped, room->count);
        for (ptrdiff_t c = 0; c < room->channels; c++)
            memcpy(room->data + c * room->stride, resampled + c * BLOCK_SAMPLES + dropped,
                   (size_t)kept * sizeof(float));
        output->to_drop -= dropped;
        advance(room, kept);
    }
    return VT_OK;
}

static VtStatus start_resampler(VtAudioOutput *output, int input_rate, VtError *error) {
    const VtSamples *room = &output->room;
    size_t size = (size_t)2 * BLOCK_SAMPLES * (size_t)room->channels;
    float *scratch = vt_array_reserve(output->scratch, &output->scratch_capacity, size, sizeof *scratch);
    if (!scratch)
        return vt_fail_memory(error);
    output->scratch = scratch;
    AVChannelLayout layout = {.order = AV_CHANNEL_ORDER_UNSPEC, .nb_channels = room->channels};
    /* A context keeps some of its last layout, but also its filter, which is slow to make. */
    if (output->resampled_channels != room->channels)
        swr_free(&output->resampler);
    output->resampled_channels = room->channels;
    int result = swr_alloc_set_opts2(&output->resampler, &layout, AV_SAMPLE_FMT_FLTP, room->rate, &layout,
                                     AV_SAMPLE_FMT_FLTP, input_rate, vt_log_level_offset(), NULL);
    result = result < 0 ? result : swr_init(output->resampler);
    if (result < 0)
        return vt_fail(error, VT_ERROR_DECODE, "its audio cannot be resampled from %d to %d Hz", input_rate,
                       room->rate);
    return VT_OK;
}

/* The resampler starts where the two rates have a sample at the same instant, so that its phase is that of a
 * whole read. It starts and ends a filter's length beyond what is wanted, as it mirrors the signal at both
 * ends. */
VtStatus vt_audio_output_begin(VtAudioOutput *output, VtSamples room, int64_t first, int input_rate,
                               VtSpan *input, VtError *error) {
    output->room = room;
    output->resamples = room.rate != input_rate;
    *input = (VtSpan){first, first + room.count};
    if (!output->resamples)
        return VT_OK;
    int64_t common = av_gcd(input_rate, room.rate), input_period = input_rate / common,
            period = room.rate / common;
    int64_t margin =
        (int64_t)ceil(FILTER_TAPS / fmin(1, FILTER_CUTOFF * room.rate / input_rate)) + FILTER_TAPS;
    int64_t periods =
        VT_MAX(av_rescale_rnd(first, input_rate, room.rate, AV_ROUND_DOWN) - margin, 0) / input_period;
    output->to_drop = first - periods * period;
    *input = (VtSpan){periods * input_period,
                      av_rescale_rnd(input->end, input_rate, room.rate, AV_ROUND_UP) + margin};
    return start_resampler(output, input_rate, error);
}

VtStatus vt_audio_output_add(VtAudioOutput *output, const AVFrame *frame, int first, int count,
                             VtError *error) {
    VT_TRY(find_weights(output, frame, error));
    VtSamples *room = &output->room;
    if (!output->resamples) {
        count = (int)VT_MIN(count, room->count);
        mix(output, room->data, room->stride, frame, first, count);
        advance(room, count);
        return VT_OK;
    }
    for (int done = 0; done < count; done += BLOCK_SAMPLES) {
        int block = VT_MIN(count - done, BLOCK_SAMPLES);
        for (ptrdiff_t c = 0; c < room->channels; c++)
            memset(output->scratch + c * BLOCK_SAMPLES, 0, (size_t)block * sizeof(float));
        mix(output, output->scratch, BLOCK_SAMPLES, frame, first + done, block);
        VT_TRY(resample(output, block, error));
    }
    return VT_OK;
}

VtStatus vt_audio_output_end(VtAudioOutput *output, VtError *error) {
    return output->resamples ? resample(output, 0, error) : VT_OK;
}

void vt_audio_output_clear(VtAudioOutput *output) {
    swr_free(&output->resampler);
    free(output->weights);
    free(output->scratch);
    *output = (VtAudioOutput){0};
}
