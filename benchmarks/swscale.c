/* swscale as a C program would use it, for benchmarks/conversion.py: a kept context, and memory that exists.
 */
#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>

struct SwsContext *scaler_new(const char *from, int from_width, int from_height, int from_bt709,
                              const char *to, int to_width, int to_height, int to_bt709) {
    struct SwsContext *scaler = sws_getContext(from_width, from_height, av_get_pix_fmt(from), to_width,
                                               to_height, av_get_pix_fmt(to), SWS_BILINEAR, NULL, NULL, NULL);
    if (scaler && (from_bt709 || to_bt709))
        sws_setColorspaceDetails(scaler, sws_getCoefficients(from_bt709 ? SWS_CS_ITU709 : SWS_CS_ITU601), 0,
                                 sws_getCoefficients(to_bt709 ? SWS_CS_ITU709 : SWS_CS_ITU601), 0, 0, 1 << 16,
                                 1 << 16);
    return scaler;
}

int scaler_run(struct SwsContext *scaler, const uint8_t *const in[4], const int in_strides[4], int height,
               uint8_t *const out[4], const int out_strides[4]) {
    return sws_scale(scaler, in, in_strides, 0, height, out, out_strides);
}
