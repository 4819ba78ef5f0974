#include "gpu/launcher.h"

#include "base/sync.h"
#include "base/util.h"
#include "convert/planner.h"
#include "gpu/kernel_plan.h"

enum { KEPT_PLANS = 16, MAX_WAITING_BYTES = 512 << 20 };

typedef struct KeptPlan {
    VtPlan outline;
    VtGpuArrangement arrangement;
    VtGpuPlan *plan;
    size_t size;
    bool is_listed; /* The plan is in the next launch's manifest. */
    size_t offset;  /* This is its offset there. */
} KeptPlan;

/* A job, with what the host needs to know about it. */
typedef struct Entry {
    VtGpuJob job;
    size_t slot;
    VtGpuMemory *pixels; /* It is NULL if the pixels belong to the caller. */
} Entry;

struct VtLauncher {
    pthread_mutex_t mutex; /* It guards the other fields. */
    VtQueue queue;
    KeptPlan kept[KEPT_PLANS];
    size_t plans_made;

    /* The rest describes the next launch. */
    Entry *entries;
    size_t count, capacity;
    /* This gives each slot's entry. A value is valid only if that entry names the slot. */
    uint16_t *entry_of;
    uint8_t *plans;
    size_t plans_size, plans_capacity;
    size_t waiting_bytes;
    unsigned max_tiles, shared_bytes;
};

/* ---- Launching ---- */

static void forget_jobs(VtLauncher *launcher) {
    for (size_t i = 0; i < launcher->count; i++)
        vt_gpu_memory_release(launcher->entries[i].pixels);
    for (int i = 0; i < KEPT_PLANS; i++)
        launcher->kept[i].is_listed = false;
    launcher->count = launcher->plans_size = launcher->waiting_bytes = 0;
    launcher->max_tiles = launcher->shared_bytes = 0;
}

static VtStatus send_manifest(const VtLauncher *launcher, VtGpuMemory **pinned, VtGpuMemory **manifest,
                              VtError *error) {
    const VtGpu *gpu = launcher->queue.gpu;
    size_t size = launcher->count * sizeof(VtGpuJob) + launcher->plans_size;
    VT_TRY(vt_gpu_memory_new_pinned(pinned, gpu, size, error));
    VT_TRY(vt_gpu_memory_new(manifest, gpu, size, error));
    VtGpuJob *jobs = (VtGpuJob *)vt_gpu_memory_data(*pinned);
    for (size_t i = 0; i < launcher->count; i++)
        jobs[i] = launcher->entries[i].job;
    memcpy(jobs + launcher->count, launcher->plans, launcher->plans_size);
    VT_TRY(vt_gpu_memory_record_stream(*pinned, gpu->transfers, error));
    VT_TRY(vt_gpu_memory_record_stream(*manifest, gpu->transfers, error));
    return VT_CU(gpu, error, cuMemcpyHtoDAsync, vt_gpu_memory_data(*manifest), jobs, size, gpu->transfers);
}

static VtStatus start_kernel(const VtLauncher *launcher, VtGpuMemory *manifest, VtError *error) {
    const VtGpu *gpu = launcher->queue.gpu;
    CUstream stream = launcher->queue.stream;
    /* The manifest was uploaded last, so waiting for it also waits for all the pictures. */
    VT_TRY(vt_gpu_memory_begin_use(manifest, stream, VT_STREAM_PERMANENT, error));
    for (size_t i = 0; i < launcher->count; i++)
        if (launcher->entries[i].pixels)
            VT_TRY(vt_gpu_memory_record_stream(launcher->entries[i].pixels, stream, error));
    uint8_t *address = vt_gpu_memory_data(manifest);
    void *arguments[] = {(void *)&address};
    return VT_CU(gpu, error, cuLaunchKernel, gpu->kernel, launcher->max_tiles, (unsigned)launcher->count, 1,
                 VT_BLOCK_THREADS, 1, 1, launcher->shared_bytes, stream, arguments, NULL);
}

static VtStatus launch(VtLauncher *launcher, VtError *error) {
    if (launcher->count == 0)
        return VT_OK;
    VtGpuMemory *pinned = NULL, *manifest = NULL;
    VtStatus status = send_manifest(launcher, &pinned, &manifest, error);
    if (status == VT_OK)
        status = start_kernel(launcher, manifest, error);
    vt_gpu_memory_release(pinned);
    vt_gpu_memory_release(manifest);
    forget_jobs(launcher);
    return status;
}

/* ---- Jobs ---- */

/* A copy of our own has whole rows, with their padding. */
static VtGpuArrangement arrangement_of(const VtPlanes *planes, const VtPictureFormat *format, bool is_ours,
                                       bool opaque) {
    VtGpuArrangement arrangement = {
        .reads_words = !format->big_endian, .has_padding = is_ours, .writes_opaque = opaque};
    uintptr_t misaligned = (uintptr_t)vt_sample_size(format) - 1;
    for (int c = 0; c < 3; c++) {
        const VtPlane *plane = &planes->planes[planes->plane_of[c]];
        arrangement.plane_of[c] = planes->plane_of[c];
        arrangement.offset_bytes[c] = planes->offset_bytes[c];
        if (!plane->is_dense ||
            ((uintptr_t)plane->data | (uintptr_t)(plane->step_bytes | planes->offset_bytes[c])) & misaligned)
            arrangement.reads_words = false;
        if (((uintptr_t)plane->data | (uintptr_t)plane->stride_bytes) % VT_WORD_BYTES)
            arrangement.has_padding = false;
    }
    return arrangement;
}

/* Returns a kept or a new plan, or NULL when out of memory. */
static KeptPlan *plan_for(VtLauncher *launcher, const VtPlan *outline, const VtPlanes *planes,
                          VtGpuArrangement arrangement) {
    KeptPlan *kept = launcher->kept;
    for (; kept < launcher->kept + KEPT_PLANS; kept++)
        if (kept->plan && memcmp(&kept->arrangement, &arrangement, sizeof arrangement) == 0 &&
            vt_plan_fits(&kept->outline, &outline->source, &outline->view, &outline->output,
                         &outline->coding))
            return kept;
    kept = &launcher->kept[launcher->plans_made++ % KEPT_PLANS];
    free(kept->plan);
    *kept = (KeptPlan){*outline, arrangement};
    kept->plan = vt_gpu_plan_new(outline, planes, &arrangement, &kept->size);
    return kept->plan ? kept : NULL;
}

static bool list_plan(VtLauncher *launcher, KeptPlan *kept) {
    if (kept->is_listed)
        return true;
    uint8_t *plans =
        vt_array_reserve(launcher->plans, &launcher->plans_capacity, launcher->plans_size + kept->size, 1);
    if (!plans)
        return false;
    launcher->plans = plans;
    memcpy(plans + launcher->plans_size, kept->plan, kept->size);
    kept->offset = launcher->plans_size;
    kept->is_listed = true;
    launcher->plans_size += kept->size;
    launcher->waiting_bytes += kept->size;
    unsigned tiles = (unsigned)kept->plan->across.tile_count * (unsigned)kept->plan->down.tile_count;
    launcher->max_tiles = VT_MAX(launcher->max_tiles, tiles);
    launcher->shared_bytes = VT_MAX(launcher->shared_bytes, (unsigned)kept->plan->shared_bytes);
    return true;
}

/* Two jobs of one launch must not write to one place, so a slot's earlier entry is reused. Returns NULL when
 * out of memory. */
static Entry *entry_for(VtLauncher *launcher, size_t slot) {
    size_t nth = launcher->entry_of[slot];
    if (nth < launcher->count && launcher->entries[nth].slot == slot) {
        vt_gpu_memory_release(launcher->entries[nth].pixels);
        return &launcher->entries[nth];
    }
    Entry *entries =
        vt_array_reserve(launcher->entries, &launcher->capacity, launcher->count + 1, sizeof *entries);
    if (!entries)
        return NULL;
    launcher->entries = entries;
    launcher->entry_of[slot] = (uint16_t)launcher->count;
    return &entries[launcher->count++];
}

static VtGpuJob job_for(const KeptPlan *kept, const VtPlanes *planes, const VtTarget *target) {
    VtGpuJob job = {.plan = (uint32_t)kept->offset};
    uint64_t address_bits = 0;
    for (int i = 0; i < 3; i++) {
        job.planes[i] = (uintptr_t)planes->planes[i].data;
        job.plane_strides[i] = planes->planes[i].stride_bytes;
        job.out[i] = (uintptr_t)target->data[i];
        job.across_strides[i] = kept->outline.transposed ? target->stride_bytes[i] : kept->plan->step_bytes;
        job.down_strides[i] = kept->outline.transposed ? kept->plan->step_bytes : target->stride_bytes[i];
        address_bits |= job.out[i] | (uint64_t)(job.across_strides[i] | job.down_strides[i]);
    }
    job.is_aligned = address_bits % vt_dtype_size((VtDtype)kept->plan->dtype) == 0;
    return job;
}

static VtStatus add_job(VtLauncher *launcher, const VtPicture *picture, VtGpuMemory *pixels,
                        const VtPlan *outline, const VtPlacement *placement, VtError *error) {
    if (launcher->count == VT_MAX_JOBS || launcher->plans_size > MAX_WAITING_BYTES)
        VT_TRY(launch(launcher, error));
    /* A picture of chroma alone still states the size of its luma, so its stored width is worked out here. */
    VtPicture stored = *picture;
    stored.format.width = vt_subsampled(stored.format.width, outline->coding.source_log2_x);
    VtPlanes planes = vt_planes_of(&stored, outline->inputs, VT_WITHOUT_ALPHA);
    KeptPlan *kept =
        plan_for(launcher, outline, &planes,
                 arrangement_of(&planes, &outline->source, pixels != NULL, placement->writes_opaque));
    Entry *entry = kept && list_plan(launcher, kept) ? entry_for(launcher, placement->slot) : NULL;
    if (!entry)
        return vt_fail_memory(error);
    *entry = (Entry){job_for(kept, &planes, &placement->target), placement->slot,
                     pixels ? vt_gpu_memory_retain(pixels) : NULL};
    return VT_OK;
}

/* ---- Pictures ---- */

/* A picture on the GPU, and the memory that it is in if that memory is ours. */
typedef struct GpuPicture {
    VtPicture picture;
    VtGpuMemory *memory;
    size_t size;
} GpuPicture;

/* Brings a picture onto the GPU. It returns with the mutex held, even after a failure, so `end_picture` must
 * follow. */
static VtStatus begin_picture(VtLauncher *launcher, GpuPicture *it, VtResidence residence, VtAlphaUse alpha,
                              VtError *error) {
    const VtGpu *gpu = launcher->queue.gpu;
    VtStatus status = VT_OK;
    if (residence.place == VT_ON_HOST)
        status = vt_picture_upload(&it->picture, &it->memory, &it->size, gpu, alpha, error);
    else if (residence.place == VT_ON_SURFACE)
        status = vt_picture_keep_surface(&it->picture, &it->memory, &it->size, gpu, residence.surface_stream,
                                         error);
    pthread_mutex_lock(&launcher->mutex);
    launcher->waiting_bytes += it->size;
    return status;
}

static VtStatus end_picture(VtLauncher *launcher, const GpuPicture *resident, VtStatus status,
                            VtError *error) {
    vt_gpu_memory_release(resident->memory);
    if (status == VT_OK && launcher->waiting_bytes > MAX_WAITING_BYTES)
        status = launch(launcher, error);
    pthread_mutex_unlock(&launcher->mutex);
    return status;
}

VtStatus vt_launcher_add(VtLauncher *launcher, const VtPicture *picture, VtResidence residence,
                         const VtOutputFormat *output, const VtPlacement *placements, size_t count,
                         VtError *error) {
    GpuPicture resident = {*picture};
    VtStatus status = begin_picture(launcher, &resident, residence, VT_WITHOUT_ALPHA, error);
    for (size_t i = 0; i < count && status == VT_OK; i++) {
        VtPlan outline =
            vt_plan_outline(&resident.picture.format, placements[i].view, output, &(VtCoding){0});
        status = add_job(launcher, &resident.picture, resident.memory, &outline, &placements[i], error);
    }
    return end_picture(launcher, &resident, status, error);
}

VtStatus vt_launcher_add_recoding(VtLauncher *launcher, const VtPicture *from, VtResidence residence,
                                  const VtPicture *to, VtInterpolation interpolation, VtError *error) {
    GpuPicture resident = {*from};
    bool carries_alpha = from->alpha && to->alpha;
    VtStatus status = begin_picture(launcher, &resident, residence,
                                    carries_alpha ? VT_WITH_ALPHA : VT_WITHOUT_ALPHA, error);
    VtRecodePass passes[VT_MAX_PASSES];
    int count = status == VT_OK ? vt_recoding_passes(passes, &resident.picture, to, interpolation) : 0;
    for (int i = 0; i < count && status == VT_OK; i++) {
        const VtRecodePass *pass = &passes[i];
        VtPlan outline =
            vt_plan_outline(&pass->source.format, &pass->view, &(VtOutputFormat){0}, &pass->coding);
        status = add_job(launcher, &pass->source, resident.memory, &outline,
                         &(VtPlacement){.slot = (size_t)i,
                                        .view = &pass->view,
                                        .target = pass->target,
                                        .writes_opaque = pass->coding.has_alpha && !carries_alpha},
                         error);
    }
    return end_picture(launcher, &resident, status, error);
}

/* ---- Beginning and ending ---- */

VtStatus vt_launcher_begin(VtLauncher **result, VtQueue queue, size_t slot_count, VtError *error) {
    if (!*result) {
        *result = calloc(1, sizeof **result);
        if (!*result)
            return vt_fail_memory(error);
        pthread_mutex_init(&(*result)->mutex, NULL);
    }
    VtLauncher *launcher = *result;
    launcher->entry_of = vt_array_new(slot_count, sizeof *launcher->entry_of);
    if (!launcher->entry_of)
        return vt_fail_memory(error);
    launcher->queue = queue;
    return VT_OK;
}

VtStatus vt_launcher_end(VtLauncher *launcher, VtStatus status, VtError *error) {
    if (status == VT_OK)
        status = launch(launcher, error);
    forget_jobs(launcher);
    free(launcher->entry_of);
    launcher->entry_of = NULL;
    return status;
}

void vt_launcher_free(VtLauncher *launcher) {
    if (!launcher || vt_gpu_is_forked()) /* A forked child leaks it, since it may be half changed. */
        return;
    for (int i = 0; i < KEPT_PLANS; i++)
        free(launcher->kept[i].plan);
    free(launcher->entries);
    free(launcher->plans);
    free(launcher);
}
