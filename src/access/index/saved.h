/* Saving an index as bytes, and loading it. saved.c describes the format. */
#ifndef VT_ACCESS_INDEX_SAVED_H
#define VT_ACCESS_INDEX_SAVED_H

#include "access/index/index.h"

size_t vt_index_saved_size(const VtIndex *index);
/* `data` must have room for vt_index_saved_size bytes. */
void vt_index_save(const VtIndex *index, uint8_t *data);
/* The bytes are not trusted: anything inconsistent in them is a VT_ERROR_INDEX. */
VtStatus vt_index_load(VtIndex **index, const uint8_t *data, size_t size, VtError *error);
/* Makes a deep copy, which has one reference. */
VtStatus vt_index_copy(VtIndex **copy, const VtIndex *index, VtError *error);

#endif
