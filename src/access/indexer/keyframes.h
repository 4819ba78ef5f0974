/* Finds where decoding may start, and which frames each such place gives. */
#ifndef VT_ACCESS_INDEXER_KEYFRAMES_H
#define VT_ACCESS_INDEXER_KEYFRAMES_H

#include "access/indexer/builder.h"

/* Call this once each packet knows its frame. It also flags the leading pictures. */
VtStatus vt_list_keyframes(VtIndexBuilder *build);

#endif
