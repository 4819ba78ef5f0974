/* Saving an index as bytes, and loading it. saved.c describes the format. */
#ifndef VT_ACCESS_INDEX_SAVED_H
#define VT_ACCESS_INDEX_SAVED_H

#include "access/index/index.h"

/* The caller frees `*data`. */
VtStatus vt_index_save(const VtIndex *index, uint8_t **data, size_t *size, VtError *error);
/* The bytes are not trusted: a wrong checksum or header is a VT_ERROR_INDEX. The long lists are checked only
 * as they are used, as the note "Pages" describes. */
VtStatus vt_index_load(VtIndex **index, const uint8_t *data, size_t size, VtError *error);
/* Fills in all of an index's lists, and fails with VT_ERROR_INDEX if anything in them is inconsistent. */
VtStatus vt_index_verify(const VtIndex *index, VtError *error);
/* Makes a deep copy, which has one reference, no pages and no saved stream. */
VtStatus vt_index_copy(VtIndex **copy, const VtIndex *index, VtError *error);

#endif
