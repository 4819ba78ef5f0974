/* The instruction sets and the number of cores that this process may use. */
#ifndef VT_BASE_CPU_H
#define VT_BASE_CPU_H

#include <stdbool.h>

typedef enum VtSimd { VT_SIMD_SCALAR, VT_SIMD_NEON, VT_SIMD_AVX2, VT_SIMD_AVX512, VT_SIMD_COUNT } VtSimd;

const char *vt_simd_name(VtSimd level);
bool vt_simd_supported(VtSimd level);
/* Returns the best supported level. The environment variable VIDTENSOR_SIMD, which is read once, caps it. */
VtSimd vt_simd_level(void);
/* Returns the number of cores that the affinity mask and the cgroup's quota allow. */
int vt_cpu_count(void);

#endif
