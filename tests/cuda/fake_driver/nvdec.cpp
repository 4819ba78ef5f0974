/* The fake driver's NVDEC, which FFmpeg's real hwaccel drives. It decodes nothing. A test registers each
 * packet's picture beforehand, and a slice is recognised by its bytes. The limits are those reported for an
 * H100. */
#include "fake_driver.h"

#undef CUDAAPI
#define CUDAAPI
#include <ffnvcodec/dynlink_cuviddec.h>

#include <cstring>
#include <memory>
#include <vector>

using namespace fake_driver;

namespace {

struct Picture {
    std::string packet, planes;
    size_t row_bytes, height;
};

struct Decoder {
    CUVIDDECODECREATEINFO info;
    std::map<int, std::shared_ptr<Picture>> surfaces;
    std::map<CUdeviceptr, std::shared_ptr<bool>> mapped;
};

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
    caps->bIsSupported = !(is_h264 && caps->nBitDepthMinus8) &&
                         (caps->eChromaFormat == cudaVideoChromaFormat_420 ||
                          (is_hevc && caps->eChromaFormat == cudaVideoChromaFormat_444));
    caps->nMinWidth = caps->nMinHeight = is_h264 ? 48 : is_hevc ? 144 : 128;
    caps->nMaxWidth = caps->nMaxHeight = 4096;
    caps->nMaxMBCount = 65536;
    return CUDA_SUCCESS;
}

CUresult cuvidCreateDecoder(CUvideodecoder *decoder, CUVIDDECODECREATEINFO *info) {
    NEEDS_CONTEXT;
    if (info->ulNumDecodeSurfaces > 32)
        return fault("a decoder with more than 32 surfaces");
    *decoder = new Decoder{*info, {}, {}};
    number("decoders made")++;
    number("live decoders")++;
    return CUDA_SUCCESS;
}

CUresult cuvidDestroyDecoder(CUvideodecoder handle) {
    NEEDS_CONTEXT;
    std::unique_ptr<Decoder> decoder((Decoder *)handle);
    number("live decoders")--;
    return decoder->mapped.empty() ? CUDA_SUCCESS : fault("a decoder was destroyed with mapped surfaces");
}

CUresult cuvidDecodePicture(CUvideodecoder handle, CUVIDPICPARAMS *picture) {
    NEEDS_CONTEXT;
    auto *decoder = (Decoder *)handle;
    if (++number("pictures decoded") == number("failing picture"))
        return CUDA_ERROR_UNKNOWN;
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
