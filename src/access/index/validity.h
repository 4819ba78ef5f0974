/* The checks of an index that was loaded, whose bytes are not trusted. */
#ifndef VT_ACCESS_INDEX_VALIDITY_H
#define VT_ACCESS_INDEX_VALIDITY_H

#include "access/index/index.h"

bool vt_index_header_is_valid(const VtIndexHeader *header);
/* Checks the side data and the time shifts. */
bool vt_index_short_lists_are_valid(const VtIndex *index);
/* Checks that the other lists, which must be filled in, agree with each other. */
bool vt_index_long_lists_are_valid(const VtIndex *index);

#endif
