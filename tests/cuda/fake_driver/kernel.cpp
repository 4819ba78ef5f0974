/* The fake driver's launches. It compiles the kernel's own source for the host, and runs it over the grid. */
#include "fake_driver.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>

using std::max;
using std::min;

struct alignas(16) uint4 {
    uint32_t x, y, z, w;
};
struct float3 {
    float x, y, z;
};
struct alignas(16) float4 {
    float x, y, z, w;
};
struct Index {
    unsigned x, y;
};

static Index blockIdx, gridDim;
static float4 *sums;
static int device;

template <typename Type> static Type *at(uint64_t address) {
    static std::remove_const_t<Type> nowhere;
    uint8_t *bytes = fake_driver::translate(address, sizeof(Type), device);
    if (address % alignof(Type))
        fake_driver::fault("a misaligned access");
    return bytes && address % alignof(Type) == 0 ? (Type *)bytes : &nowhere;
}

template <typename To, typename From> static To same_bits(From value) {
    To result;
    memcpy(&result, &value, sizeof result);
    return result;
}

static uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t selector) {
    uint32_t result = 0;
    for (int i = 0; i < 4; i++)
        result |= (uint32_t)(((uint64_t)high << 32 | low) >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
    return result;
}

template <int SHIFT> static uint32_t dot_of_pair(uint32_t halves, uint32_t bytes, uint32_t sum) {
    return sum + (halves & 0xFFFF) * (bytes >> SHIFT & 255) + (halves >> 16) * (bytes >> (SHIFT + 8) & 255);
}

static uint32_t to_float16(float value) {
    uint32_t sign = std::signbit(value) << 15;
    int exponent = max(std::ilogb(max(std::fabs(value), 1e-9F)), -14);
    auto steps = (uint32_t)std::nearbyint(std::ldexp(std::fabs(value), 10 - exponent));
    return sign | min(((uint32_t)(exponent + 14) << 10) + steps, 0x7C00U);
}

#define VT_PIXEL_FUNCTION static inline
#define KERNEL static
/* Blocks alternate the order of their threads, which exposes a thread that relies on its neighbour. */
#define EACH_THREAD(thread)                                                                                  \
    for (int nth = 0, thread;                                                                                \
         thread = blockIdx.x % 2 ? nth : VT_BLOCK_THREADS - 1 - nth, nth < VT_BLOCK_THREADS; nth++)
#define EACH_THREAD_AT_LAST EACH_THREAD
#define AT(Type, address) at<Type>(address)
#define LOAD(Type, address) (*at<const Type>(address))
#define UNROLL
#define UNROLL_BY(count)
#define VT_PIXEL_METHOD
#define __dp2a_lo dot_of_pair<0>
#define __dp2a_hi dot_of_pair<16>
#define KEEP_ROLLED
#define TO_FLOAT16 to_float16
#define __byte_perm permute_bytes
#define __uint_as_float same_bits<float>
#define __float_as_uint same_bits<uint32_t>
#define __float2uint_rn(value) (uint32_t)lrintf(value)
#include "cuda/kernel.cu"

struct CUmod_st {
    int device;
};

extern "C" {

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    NEEDS_CONTEXT;
    static CUmod_st modules[2] = {{0}, {1}};
    *module = &modules[fake_driver::current_device()];
    if (memcmp(image, "\x50\xED\x55\xBA", 4) != 0)
        return fake_driver::fault("the image is no fatbin");
    return (CUresult)fake_driver::number("result of cuModuleLoadData");
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    *function = (CUfunction)module;
    return strcmp(name, "vt_convert") == 0 ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction function, unsigned columns, unsigned rows, unsigned depth,
                        unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                        CUstream stream, void **arguments, void **) {
    NEEDS_CONTEXT;
    int own_device = ((CUmodule)function)->device;
    if (own_device != fake_driver::current_device() || !columns || columns > INT32_MAX || !rows ||
        rows > 65535 || depth != 1 || threads != VT_BLOCK_THREADS || threads_y * threads_z != 1 ||
        shared_bytes > 48 << 10)
        return fake_driver::fault("an impossible launch");
    fake_driver::number("launches")++;
    fake_driver::number("launches with shared memory") += shared_bytes > 0;
    return fake_driver::enqueue(stream, [=, manifest = *(uint64_t *)arguments[0]] {
        std::unique_ptr<float4[]> shared(new float4[shared_bytes / sizeof(float4)]);
        sums = shared.get();
        device = own_device;
        gridDim = {columns, rows};
        for (blockIdx.y = rows; blockIdx.y-- > 0;) {
            for (blockIdx.x = columns; blockIdx.x-- > 0;) {
                memset(sums, 0xFF, shared_bytes); /* This fills shared memory with NaNs. */
                vt_convert(at<const VtGpuJob>(manifest));
            }
        }
    });
}
}
