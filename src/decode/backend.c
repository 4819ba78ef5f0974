#include "decode/backend.h"

#include <stdio.h>

#include "base/error.h"
#include "cuda/nvdec.h"

static void note(VtBackend *backend, bool is_nvdec, const char *reason) {
    backend->is_nvdec = is_nvdec;
    (void)snprintf(backend->reason, sizeof backend->reason, "%.*s", (int)sizeof backend->reason - 1, reason);
}

static VtStatus try_nvdec(VtHardware *hardware, const VtCrew *cpu, const VtOrder *order,
                          const VtInterrupt *interrupt, VtError *error) {
    const VtGpu *gpu = order->batch->queue.gpu;
    if (hardware->crew.gpu != gpu) {
        const AVCodec *ignored;
        VT_TRY(vt_nvdec_find(&ignored, cpu->stream, cpu->index, error));
        vt_crew_clear(&hardware->crew);
        hardware->crew = (VtCrew){cpu->stream, cpu->index, cpu->threads, gpu};
    }
    VtStatus status = vt_crew_decode(&hardware->crew, order, interrupt, error);
    if (status == VT_ERROR_OPEN) {
        for (int i = 0; i < hardware->crew.lane_count; i++)
            hardware->crew.lanes[i]->cursor.stale = true;
        vt_crew_clear(&hardware->crew);
    }
    return status;
}

static bool is_all_delivered(const VtOrder *order) {
    for (size_t i = 0; i < order->wanted->count; i++)
        if (order->outcomes[i] != VT_OUTCOME_DELIVERED)
            return false;
    return true;
}

VtStatus vt_hardware_decode(VtHardware *hardware, VtCrew *cpu, VtOrder order, VtHwaccel hwaccel,
                            VtBackend *backend, const VtInterrupt *interrupt, VtError *error) {
    if (hwaccel == VT_HWACCEL_NVDEC) {
        note(backend, true, "hwaccel='nvdec' was given");
        VtStatus status = try_nvdec(hardware, cpu, &order, interrupt, error);
        if (status != VT_ERROR_OPEN)
            return status;
        VtError cause = *error;
        return vt_fail(error, VT_ERROR_DEVICE, "%.180s. With hwaccel='auto' the CPU would decode",
                       cause.message);
    }
    if (hwaccel == VT_HWACCEL_OFF) {
        note(backend, false, "hwaccel='off' was given");
    } else if (hardware->refusal.status != VT_OK) {
        note(backend, false, hardware->refusal.message);
    } else {
        order.skips_retries = true;
        VtStatus status = try_nvdec(hardware, cpu, &order, interrupt, error);
        note(backend, true, "NVDEC takes this video");
        if (status == VT_ERROR_OPEN)
            hardware->refusal = *error;
        else if (status != VT_OK || is_all_delivered(&order))
            return status;
        note(backend, false, status == VT_OK ? "some frames did not come out of NVDEC" : error->message);
        memset(order.outcomes, VT_OUTCOME_PENDING, order.wanted->count);
        order.skips_retries = false;
    }
    return vt_crew_decode(cpu, &order, interrupt, error);
}

void vt_hardware_clear(VtHardware *hardware) {
    vt_crew_clear(&hardware->crew);
    vt_launcher_free(hardware->launcher);
    hardware->launcher = NULL;
}
