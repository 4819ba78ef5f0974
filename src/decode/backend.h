/* Which crew decodes for a GPU: NVDEC's, or else the CPU's, whose planes are uploaded. */
#ifndef VT_DECODE_BACKEND_H
#define VT_DECODE_BACKEND_H

#include "decode/crew.h"

/* Zero to begin. */
typedef struct VtHardware {
    VtCrew crew;
    VtError refusal; /* once NVDEC has turned the stream down, it is not asked again unless it is forced */
    VtLauncher *launcher;
} VtHardware;

/* As vt_crew_decode does, for an order whose batch is on a GPU. `backend` learns how. */
VtStatus vt_hardware_decode(VtHardware *hardware, VtCrew *cpu, VtOrder order, VtHwaccel hwaccel,
                            VtBackend *backend, const VtInterrupt *interrupt, VtError *error);
void vt_hardware_clear(VtHardware *hardware);

#endif
