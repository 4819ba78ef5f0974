/* The fake driver's NVDEC, which FFmpeg's real hwaccel drives. It decodes nothing. A test registers each
 * packet's picture beforehand, and a slice is recognised by its bytes. The setting "card" chooses
 * whose limits apply. */
#include "fake_driver.h"

#undef CUDAAPI
#define CUDAAPI
#include <ffnvcodec/dynlink_cuviddec.h>

#include <cstring>
#include <memory>
#include <set>
#include <vector>

using namespace fake_driver;

namespace {

struct Picture {
    std::string packet, planes;
    size_t row_bytes, height;
};

/* These are from NVIDIA's support matrix. No card takes H.264 other than in 8-bit 4:2:0. */
enum Card { L4, T4, A100, H100 };

bool supports(Card card, cudaVideoCodec codec, cudaVideoChromaFormat chroma, unsigned extra_bits) {
    bool is_420 = chroma == cudaVideoChromaFormat_420;
    switch (codec) {
    case cudaVideoCodec_H264:
    case cudaVideoCodec_VP8: return is_420 && extra_bits == 0;
    case cudaVideoCodec_HEVC: return is_420 || chroma == cudaVideoChromaFormat_444;
    case cudaVideoCodec_VP9: return is_420;
    case cudaVideoCodec_AV1: return card == L4 && is_420 && extra_bits <= 2;
    default: return is_420;
    }
}

int64_t surface_bytes(const CUVIDDECODECREATEINFO &info) {
    size_t picture = info.ulWidth * info.ulHeight * (info.bitDepthMinus8 ? 2 : 1) * 3 / 2;
    return (int64_t)(picture * (info.ulNumDecodeSurfaces + info.ulNumOutputSurfaces));
}

struct Decoder {
    CUVIDDECODECREATEINFO info;
    CUstream stream;
    std::map<int, std::shared_ptr<Picture>> surfaces;
    std::map<CUdeviceptr, std::shared_ptr<bool>> mapped;
};

auto &decoders = *new std::set<Decoder *>;
auto &pictures = *new std::vector<std::shared_ptr<Picture>>;

} // namespace

extern "C" {

void fake_driver_forget_pictures() {
    LOCKED;
    pictures.clear();
}

/* `planes` lie one below another, as on a surface but with no padding. */
void fake_driver_add_picture(const char *packet, size_t packet_size, const char *planes, size_t planes_size,
                             size_t row_bytes, size_t height) {
    LOCKED;
    pictures.push_back(
        std::make_shared<Picture>(Picture{{packet, packet_size}, {planes, planes_size}, row_bytes, height}));
}

CUresult cuvidGetDecoderCaps(CUVIDDECODECAPS *caps) {
    NEEDS_CONTEXT;
    bool is_h264 = caps->eCodecType == cudaVideoCodec_H264, is_hevc = caps->eCodecType == cudaVideoCodec_HEVC;
    caps->bIsSupported =
        supports((Card)number("card"), caps->eCodecType, caps->eChromaFormat, caps->nBitDepthMinus8);
    caps->nMinWidth = caps->nMinHeight = is_h264 ? 48 : is_hevc ? 144 : 128;
    caps->nMaxWidth = caps->nMaxHeight = 4096;
    caps->nMaxMBCount = 65536;
    return CUDA_SUCCESS;
}

CUresult cuvidCreateDecoder(CUvideodecoder *decoder, CUVIDDECODECREATEINFO *info) {
    UNSAFE_IN_CAPTURE;
    if (info->ulNumDecodeSurfaces > 32)
        return fault("a decoder with more than 32 surfaces");
    *decoder = *decoders.insert(new Decoder{*info, nullptr, {}, {}}).first;
    number("live decoder bytes") += surface_bytes(*info);
    number("decoders made")++;
    number("live decoders")++;
    return CUDA_SUCCESS;
}

CUresult cuvidDestroyDecoder(CUvideodecoder handle) {
    UNSAFE_IN_CAPTURE;
    std::unique_ptr<Decoder> decoder((Decoder *)handle);
    decoders.erase(decoder.get());
    number("live decoders")--;
    number("live decoder bytes") -= surface_bytes(decoder->info);
    return decoder->mapped.empty() ? CUDA_SUCCESS : fault("a decoder was destroyed with mapped surfaces");
}

CUresult cuvidDecodePicture(CUvideodecoder handle, CUVIDPICPARAMS *picture) {
    NEEDS_CONTEXT;
    auto *decoder = (Decoder *)handle;
    if (++number("pictures decoded") == number("failing picture"))
        return CUDA_ERROR_UNKNOWN;
    if (picture->CurrPicIdx >= (int)decoder->info.ulNumDecodeSurfaces)
        return fault("a picture for a surface that the decoder lacks");
    if (decoder->info.CodecType == cudaVideoCodec_H264 &&
        picture->CodecSpecific.h264.qpprime_y_zero_transform_bypass_flag)
        return fault("lossless H.264");
    bool has_start_codes =
        decoder->info.CodecType == cudaVideoCodec_H264 || decoder->info.CodecType == cudaVideoCodec_HEVC;
    size_t start = has_start_codes ? picture->pSliceDataOffsets[picture->nNumSlices - 1] + 3 : 0;
    std::string slice((const char *)picture->pBitstreamData + start, picture->nBitstreamDataLen - start);
    auto &surface = decoder->surfaces[picture->CurrPicIdx] = nullptr;
    for (auto &listed : pictures)
        if (listed->packet.find(slice) != std::string::npos)
            surface = listed;
    return CUDA_SUCCESS;
}

CUresult cuvidMapVideoFrame64(CUvideodecoder handle, int nth, unsigned long long *address, unsigned *pitch,
                              CUVIDPROCPARAMS *how) {
    NEEDS_CONTEXT;
    auto *decoder = (Decoder *)handle;
    const CUVIDDECODECREATEINFO &info = decoder->info;
    if (decoder->mapped.size() == info.ulNumOutputSurfaces)
        return fault("too many mapped surfaces");
    number("frames mapped")++;
    decoder->stream = how->output_stream;
    for (Decoder *other : decoders)
        if (other != decoder && other->stream == decoder->stream)
            return fault("two decoders wait for each other on one stream");
    bool is_444 = info.OutputFormat >= cudaVideoSurfaceFormat_YUV444;
    size_t stride = *pitch = (info.ulTargetWidth * (info.bitDepthMinus8 ? 2 : 1) + 511) / 512 * 512;
    size_t plane_bytes = stride * info.ulTargetHeight, size = plane_bytes * (is_444 ? 6 : 3) / 2;
    if (!(*address = allocate(size)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    std::weak_ptr<bool> is_mapped = decoder->mapped[*address] = std::make_shared<bool>();
    uint8_t *surface = translate(*address, size, current_device());
    return enqueue(how->output_stream, [=, picture = decoder->surfaces[nth]] {
        for (size_t row = 0; picture && !is_mapped.expired(); row++) {
            if (row * picture->row_bytes == picture->planes.size())
                break;
            memcpy(surface + row / picture->height * plane_bytes + row % picture->height * stride,
                   &picture->planes[row * picture->row_bytes], picture->row_bytes);
        }
    });
}

CUresult cuvidUnmapVideoFrame64(CUvideodecoder decoder, unsigned long long address) {
    NEEDS_CONTEXT;
    return ((Decoder *)decoder)->mapped.erase(address) && release(address) ? CUDA_SUCCESS
                                                                           : fault("not a mapped surface");
}
}
