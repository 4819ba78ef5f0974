/* Recovery from damage: saving as many frames as possible from an exact run that left some undelivered. */
#ifndef VT_ACCESS_GOP_RECOVERY_H
#define VT_ACCESS_GOP_RECOVERY_H

#include "access/gop/pass.h"

/* Decodes the run again with a new codec on one thread, which can tell which packet is at fault. Then it
 * tries each frame that is still missing by itself. The outcomes are final. */
VtStatus vt_recover_run(VtGopDecoder *gop, const VtTask *task, VtError *error);

#endif
