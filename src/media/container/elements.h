/* The elements of a container are its blocks, tags, chunks or pages. Each format says how to step from one to
 * the next, for the note "Lost data". */
#ifndef VT_MEDIA_CONTAINER_ELEMENTS_H
#define VT_MEDIA_CONTAINER_ELEMENTS_H

#include "media/container/demuxer.h"

typedef struct VtWalk {
    VtDemuxer *demuxer;
    int64_t file_size;
    VtStatus status; /* After a failure every read gives zeros. */
    VtError *error;
} VtWalk;

typedef struct VtElement {
    /* This is the distance to the next element, which may be its first child. It is 0 if it is not valid. */
    int64_t step;
    uint32_t track;    /* If it is not 0, this names the track of which the element holds a packet. */
    bool ends_packets; /* It is of a kind that follows the last packet, such as an index. */
} VtElement;

/* A packet as libavformat reports it. */
typedef struct VtExtent {
    int64_t position;
    int size;
} VtExtent;

typedef struct VtElementFormat {
    const char *name; /* This is libavformat's. */
    VtElement (*read_element)(VtWalk *walk, int64_t position);
    /* Returns where a packet's element begins, or -1. It is NULL if that is the packet's position. */
    int64_t (*find_element)(VtWalk *walk, VtExtent packet);
    /* Returns where the header says that the elements end, or 0 if it does not. It may be NULL. */
    int64_t (*find_end)(VtWalk *walk);
    /* Nothing in an element shows that it is whole, so only the header that follows it does. */
    bool is_unframed;
    bool splits_packets; /* A packet may run on into the element where the next one begins. */
} VtElementFormat;

extern const VtElementFormat vt_asf_elements, vt_avi_elements, vt_flv_elements, vt_matroska_elements,
    vt_ogg_elements;

enum { VT_MAX_PEEK = 512 };

/* Reads up to VT_MAX_PEEK bytes. Those beyond the end of the file are zeros. Most are still in libavformat's
 * buffer. */
void vt_peek(VtWalk *walk, int64_t position, uint8_t *data, int size);

#endif
