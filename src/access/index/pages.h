/* Note: pages.
 *
 * A dataset opens a video for each clip, and a clip needs only a few entries of an index that may have
 * millions. So the long lists are saved in pages that can each be unpacked alone, and an index can be opened
 * without unpacking any.
 *
 * A page holds VT_PAGE_ENTRIES entries, one field after another. Each value is stored as its difference from
 * a prediction, with the sign in its lowest bit, as a LEB128 number. A 0 is followed by the number of further
 * zeros. */
#ifndef VT_ACCESS_INDEX_PAGES_H
#define VT_ACCESS_INDEX_PAGES_H

#include "access/index/index.h"

enum { VT_PAGE_ENTRIES = 1024 };
/* A number takes up to ten bytes, and no entry has more than five fields. */
enum { VT_MAX_PACKED_PAGE_BYTES = 10 * 5 * VT_PAGE_ENTRIES };

struct VtPages {
    uint8_t *saved; /* This is the whole saved index. */
    size_t saved_size;
    /* These two point into it. The first has a uint32_t for each page, which says where it ends in the
     * second. */
    const uint8_t *page_ends, *packed;
    size_t packed_size;
    VtSpacing spacing;
    atomic_bool *is_unpacked; /* There is one for each page. */
    atomic_bool is_corrupt;   /* A page held impossible values, and has zeros in their place. */
};

/* Returns the number of pages of the lists before this one, which may be VT_LIST_COUNT. */
int32_t vt_pages_before(const VtIndexHeader *header, VtList list);
/* Packs a page of a complete index into at most VT_MAX_PACKED_PAGE_BYTES, and returns its size. */
size_t vt_page_pack(const VtIndex *index, VtList list, int32_t page, uint8_t *packed);
/* Makes room for the lists of an index that has its header and its `pages`. */
VtStatus vt_pages_prepare(VtIndex *index, VtError *error);

/* Returns true if each of these entries is possible by itself, which makes it safe to use. */
bool vt_entries_are_in_range(const VtIndex *index, VtList list, int32_t first, int32_t end);

static inline VtStatus vt_index_check_pages(const VtIndex *index, VtError *error) {
    if (index->pages && index->pages->is_corrupt)
        return vt_fail(error, VT_ERROR_INDEX, "the saved index is corrupt: its lists are impossible");
    return VT_OK;
}

#endif
