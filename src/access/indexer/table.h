/* Lists the packets from an MP4's sample table, and checks the table's claims against a few of them. */
#ifndef VT_ACCESS_INDEXER_TABLE_H
#define VT_ACCESS_INDEXER_TABLE_H

#include "access/indexer/builder.h"

/* The demuxer must stand at the first packet. If `*trusted` comes back false, the stream must be scanned. */
VtStatus vt_list_table(VtIndexBuilder *build, VtDemuxer *demuxer, bool *trusted);

#endif
