/* Lists the packets by reading each one and parsing its headers. */
#ifndef VT_ACCESS_INDEXER_SCAN_H
#define VT_ACCESS_INDEXER_SCAN_H

#include "access/indexer/builder.h"

/* The demuxer must stand at the first packet. */
VtStatus vt_list_by_scanning(VtIndexBuilder *build, VtDemuxer *demuxer, bool may_unpack);

#endif
