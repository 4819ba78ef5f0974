#include "base/cpu.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"

const char *vt_simd_name(VtSimd level) {
    static const char *const names[VT_SIMD_COUNT] = {"scalar", "neon", "avx2", "avx512"};
    return names[level];
}

bool vt_simd_supported(VtSimd level) {
    switch (level) {
    case VT_SIMD_SCALAR: return true;
#if defined(__x86_64__)
    /* Every processor with AVX2 has F16C, which older compilers cannot ask for. */
    case VT_SIMD_AVX2: return __builtin_cpu_supports("avx2");
    /* Requiring VNNI leaves out the first generation, whose clock drops under AVX-512 and slows decoding. */
    case VT_SIMD_AVX512:
        return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
               __builtin_cpu_supports("avx512vnni");
#elif defined(__aarch64__)
    case VT_SIMD_NEON: return true;
#endif
    default: return false;
    }
}

static VtSimd chosen_level;

static void choose_level(void) {
    const char *cap = getenv("VIDTENSOR_SIMD");
    for (VtSimd level = VT_SIMD_SCALAR; level < VT_SIMD_COUNT; level++) {
        if (vt_simd_supported(level))
            chosen_level = level;
        if (cap && strcmp(cap, vt_simd_name(level)) == 0)
            break;
    }
}

VtSimd vt_simd_level(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_level);
    return chosen_level;
}

#ifdef __linux__
/* Reads up to two numbers from a cgroup file. A value that is missing or is not a number becomes 0. */
static void read_numbers(const char *folder, const char *name, long numbers[2]) {
    char text[1024];
    numbers[0] = numbers[1] = 0;
    (void)snprintf(text, sizeof text, "/sys/fs/cgroup%s/%s", folder, name);
    FILE *file = fopen(text, "re");
    if (!file)
        return;
    if (fgets(text, sizeof text, file)) {
        char *rest;
        numbers[0] = strtol(text, &rest, 10);
        numbers[1] = strtol(rest, NULL, 10);
    }
    (void)fclose(file);
}

static long apply_quota(long cores, long quota, long period) {
    return quota > 0 && period > 0 ? VT_MIN(cores, (quota + period - 1) / period) : cores;
}

static long apply_cgroup(long cores) {
    long quota[2], period[2];
    read_numbers("/cpu", "cpu.cfs_quota_us", quota);
    read_numbers("/cpu", "cpu.cfs_period_us", period);
    cores = apply_quota(cores, quota[0], period[0]);

    /* With cgroups version 2, the process's own group and each one above it may set a quota. */
    char line[512];
    FILE *groups = fopen("/proc/self/cgroup", "re");
    while (groups && fgets(line, sizeof line, groups)) {
        if (strncmp(line, "0::", 3) != 0)
            continue;
        char *folder = line + 3;
        for (char *end = folder + strcspn(folder, "\n"); end; end = strrchr(folder, '/')) {
            *end = '\0';
            read_numbers(folder, "cpu.max", quota);
            cores = apply_quota(cores, quota[0], quota[1]);
        }
    }
    if (groups)
        (void)fclose(groups);
    return cores;
}
#endif

int vt_cpu_count(void) {
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        cores = CPU_COUNT(&allowed);
    cores = apply_cgroup(cores);
#endif
    return (int)VT_MAX(cores, 1);
}
