/* Which of a span of coded pictures must be decoded so that some of them come out exact. It is a pure
 * function of their headers. See the note "Withholding". */
#ifndef VT_ACCESS_GOP_CLOSURE_H
#define VT_ACCESS_GOP_CLOSURE_H

#include "media/bitstream/coded_picture.h"

typedef struct VtCandidate {
    VtCodedPicture picture;
    bool is_needed;
} VtCandidate;

/* Consecutive pictures, in decoding order. */
typedef struct VtPictureSpan {
    VtCandidate *candidates;
    int count;
    int64_t first_number; /* This is the parser's number for the first. */
    bool starts_afresh;   /* The codec holds nothing that is still wanted, so it may be flushed. */
    bool continues;       /* The pictures after the span will be decoded too. */
} VtPictureSpan;

/* Returns the position of the picture with this number, or -1 if it is not in the span. */
static inline int vt_span_find(const VtPictureSpan *span, int64_t number) {
    int64_t at = number - span->first_number;
    return at >= 0 && at < span->count ? (int)at : -1;
}

/* Marks every picture that a needed picture depends on as needed too. Returns the position of the IRAP
 * picture where decoding can start instead, after a flush, or 0. */
int vt_close_over_references(const VtPictureSpan *span);

#endif
