/* Running counts of a decoder's work. All of its threads add to them. */
#ifndef VT_ACCESS_PACKETS_COUNTERS_H
#define VT_ACCESS_PACKETS_COUNTERS_H

#include <stdatomic.h>
#include <stdint.h>

typedef struct VtCounters {
    _Atomic int64_t seeks, frames_decoded, frames_converted;
} VtCounters;

#endif
