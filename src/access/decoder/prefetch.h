/* Lets a remote source fetch the packets of all of a request's runs in one round trip. */
#ifndef VT_ACCESS_DECODER_PREFETCH_H
#define VT_ACCESS_DECODER_PREFETCH_H

#include "access/decoder/worker_pool.h"

/* Call it just before the pool decodes these frames. */
VtStatus vt_prefetch_packets(const VtWorkerPool *pool, const VtWanted *wanted, VtError *error);

#endif
