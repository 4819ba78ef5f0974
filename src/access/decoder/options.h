/* The choices that a caller makes for a read. */
#ifndef VT_ACCESS_DECODER_OPTIONS_H
#define VT_ACCESS_DECODER_OPTIONS_H

#include <stdint.h>

/* Says whether the next request will continue from this one. Python passes these by number. */
typedef enum VtAccessHint { VT_ACCESS_UNKNOWN, VT_ACCESS_SEQUENTIAL, VT_ACCESS_RANDOM } VtAccessHint;

/* Says whether frames for a GPU are decoded there. Only VT_HWACCEL_NVDEC does so. Python passes these by
 * number. */
typedef enum VtHwaccel { VT_HWACCEL_AUTO, VT_HWACCEL_NVDEC, VT_HWACCEL_OFF } VtHwaccel;

/* Says what a damaged frame becomes. Python passes these by number. */
typedef enum VtOnError {
    VT_ON_ERROR_RAISE,
    VT_ON_ERROR_NEAREST, /* The nearest intact frame is substituted. */
    VT_ON_ERROR_CONCEAL, /* It comes as the codec conceals it. If it does not come out, it is substituted. */
} VtOnError;

/* Zeroes give the defaults. */
typedef struct VtReadOptions {
    VtAccessHint hint;
    VtHwaccel hwaccel;
    /* It may be NULL. For each slot, it becomes 1 if the frame is concealed or substituted, and otherwise 0.
     */
    uint8_t *damaged;
} VtReadOptions;

#endif
