/* The choice among instruction sets. */
#include "convert/kernels.h"

const VtKernels *vt_kernels(VtSimd level) {
    switch (level) {
#if defined(__x86_64__)
    case VT_SIMD_AVX2: return &vt_kernels_avx2;
    case VT_SIMD_AVX512: return &vt_kernels_avx512;
#elif defined(__aarch64__)
    case VT_SIMD_NEON: return &vt_kernels_neon;
#endif
    default: return &vt_kernels_scalar;
    }
}
