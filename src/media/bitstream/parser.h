/* Parses packets' headers without decoding them. A container's flags are only claims, and the headers are how
 * they are checked. Any input is safe. One thread at a time may use a parser. */
#ifndef VT_MEDIA_BITSTREAM_PARSER_H
#define VT_MEDIA_BITSTREAM_PARSER_H

#include "media/bitstream/packet_info.h"

void vt_parser_init(VtHeaderParser *parser, const AVCodecParameters *parameters);
/* Replaces all parameter sets by those of new extradata. */
void vt_parser_take_extradata(VtHeaderParser *parser, const uint8_t *extradata, int size);
/* Returns true if the parser finds this codec's random access points. For any other codec, it only tells
 * whether a packet has output. */
bool vt_parser_knows(enum AVCodecID codec);
/* Returns true if parsing this codec's packets can add to the parser's `display`. */
bool vt_parser_finds_display_metadata(enum AVCodecID codec);
/* Whether display order is that of a POC in the slice headers. Otherwise it follows from `is_b_picture`, as
 * it does in MPEG-2. */
bool vt_codec_has_picture_order_count(enum AVCodecID codec);
/* Whether every sample of an MP4 yields a frame, so that the sample table can list the frames. */
bool vt_codec_has_a_frame_in_every_sample(enum AVCodecID codec);
/* Parses the next packet in decoding order. `data` holds the first `size` of its `whole_size` bytes. */
VtPacketInfo vt_parse_packet(VtHeaderParser *parser, const uint8_t *data, int size, int whole_size);
/* Parses a whole packet in the same way, and lists its coded pictures. The list is empty unless the codec is
 * HEVC or AV1. */
VtPacketInfo vt_parse_pictures(VtHeaderParser *parser, const uint8_t *data, int size, VtPictureList *list);

/* HEVC holds a reference picture set, the latest picture and prevTid0Pic. */
enum { VT_MAX_HELD_PICTURES = VT_MAX_REFERENCES + 2 };

/* Gives the numbers of the pictures that those still to come may depend on, and returns how many there are.
 */
int vt_parser_held_pictures(const VtHeaderParser *parser, int64_t numbers[VT_MAX_HELD_PICTURES]);
/* Forgets the pictures so far, as a decoder does when it is flushed. The parameter sets are kept. */
void vt_parser_restart(VtHeaderParser *parser);
/* Takes the parameter sets so far as the stream's initial ones, against which changes are measured. */
void vt_parser_accept_initial_sets(VtHeaderParser *parser);
/* Notes that the decoder is not given the packet that was parsed last. */
void vt_parser_note_dropped(VtHeaderParser *parser);

/* Returns the version that x264 signed a packet with, or -1. FFmpeg needs it to work around the bugs of old
 * versions. */
int vt_parse_x264_build(const uint8_t *data, int size);

#endif
