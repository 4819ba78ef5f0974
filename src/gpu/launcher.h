/* Note: launching.
 *
 * Frames arrive one by one, from any of a call's threads. Each is sent on its way to the GPU at once, while
 * decoding goes on, and waits there as it was stored. At the end one launch converts them all. Only a call
 * whose waiting planes would fill half of the default pool takes several launches. */
#ifndef VT_GPU_LAUNCHER_H
#define VT_GPU_LAUNCHER_H

#include "convert/recode.h"
#include "gpu/memory.h"

/* It keeps its plans from call to call. Between begin and end, threads may share it. */
typedef struct VtLauncher VtLauncher;

/* One of a picture's places in the output. Written again, a slot holds what came last. */
typedef struct VtPlacement {
    size_t slot;
    const VtView *view;
    VtTarget target;
} VtPlacement;

/* `*launcher` starts out NULL. Unless this fails, vt_launcher_end must follow. */
VtStatus vt_launcher_begin(VtLauncher **launcher, VtQueue queue, size_t slot_count, VtError *error);
/* Launches what is due if `status` is VT_OK, and returns how it all went. */
VtStatus vt_launcher_end(VtLauncher *launcher, VtStatus status, VtError *error);
void vt_launcher_free(VtLauncher *launcher);

/* Only a picture that is VT_ON_GPU must outlast the call. */
VtStatus vt_launcher_add(VtLauncher *launcher, const VtPicture *picture, VtResidence residence,
                         const VtOutputFormat *output, const VtPlacement *placements, size_t count,
                         VtError *error);
/* As vt_recode does, in VT_MAX_PASSES slots. */
VtStatus vt_launcher_add_recoding(VtLauncher *launcher, const VtPicture *from, VtResidence residence,
                                  const VtPicture *to, VtInterpolation interpolation, VtError *error);

#endif
