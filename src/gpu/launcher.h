/* Note: launching.
 *
 * Frames arrive one by one, from any of a call's threads. Each upload starts at once, while decoding
 * continues, and the frame waits on the GPU in its stored format. At the end, one launch converts them all. A
 * call takes several launches only if its waiting frames would fill half of the default memory pool. */
#ifndef VT_GPU_LAUNCHER_H
#define VT_GPU_LAUNCHER_H

#include "convert/recode.h"
#include "gpu/memory.h"

/* A launcher keeps its plans from call to call. Between begin and end, threads may share it. */
typedef struct VtLauncher VtLauncher;

/* One of the places where a picture goes in the output. If a slot is written twice, the later picture
 * wins. */
typedef struct VtPlacement {
    size_t slot;
    const VtView *view;
    VtTarget target;
    bool writes_opaque; /* Each pixel has a fourth byte, which is set to 255. */
} VtPlacement;

/* `*launcher` must be NULL the first time. If this succeeds, vt_launcher_end must follow. */
VtStatus vt_launcher_begin(VtLauncher **launcher, VtQueue queue, size_t slot_count, VtError *error);
/* Launches the waiting jobs if `status` is VT_OK. Returns the status of the whole call. */
VtStatus vt_launcher_end(VtLauncher *launcher, VtStatus status, VtError *error);
void vt_launcher_free(VtLauncher *launcher);

/* A picture that is VT_ON_GPU must outlive the launch. Any other is copied before this returns. */
VtStatus vt_launcher_add(VtLauncher *launcher, const VtPicture *picture, VtResidence residence,
                         const VtOutputFormat *output, const VtPlacement *placements, size_t count,
                         VtError *error);
/* Adds the jobs that do what vt_recode does. They take VT_MAX_PASSES slots. */
VtStatus vt_launcher_add_recoding(VtLauncher *launcher, const VtPicture *from, VtResidence residence,
                                  const VtPicture *to, VtInterpolation interpolation, VtError *error);

#endif
