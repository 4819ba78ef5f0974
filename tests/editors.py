"""Edits streams as users do, without encoding again, and keeps track of which pictures each edit leaves decodable.

A `Stream` is a list of packets, each of which knows the picture that it gave in the stream as it was encoded. An edit
returns a new stream, or the bytes of a file. One that FFmpeg's muxers or demuxers will not carry out raises `Refused`.
"""

import contextlib
import io
import itertools
import struct
import tempfile
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import encoders
import program_oracle

RAW_MUXERS = {
    "h264": "h264",
    "hevc": "hevc",
    "obu": "obu",
    "m1v": "mpeg1video",
    "m2v": "mpeg2video",
    "m4v": "m4v",
    "mjpeg": "mjpeg",
}
MUXERS = RAW_MUXERS | {
    "fragmented.mp4": "mp4",
    "mkv": "matroska",
    "ts": "mpegts",
    "mpg": "mpeg",
    "ogv": "ogg",
    "wmv": "asf",
}
TS_PACKET_BYTES = 188
TS_VIDEO_PID = 0x100


class Refused(Exception):
    pass


class Packet(NamedTuple):
    data: bytes
    pts: int
    dts: int
    is_key: bool
    picture: program_oracle.Fingerprint
    number: int  # in the stream as it was encoded
    gop: int  # the number of the keyframe that begins its GOP
    needs: int  # It is decodable after all the packets from this number on.
    part: int = 0  # of a join


class Stream(NamedTuple):
    packets: list
    header: bytes  # a file whose codec parameters are this stream's
    time_base: Fraction = Fraction(1, encoders.FRAME_RATE)

    def decodable(self):
        """For each packet, whether all that it needs comes right before it."""
        results, unbroken_from = [], None
        for before, packet in itertools.pairwise([None, *self.packets]):
            if not before or (before.part, before.number + 1) != (packet.part, packet.number):
                unbroken_from = packet.number
            results.append(unbroken_from <= packet.needs)
        return results

    def shown(self):
        """The packets in display order."""
        return sorted(self.packets, key=lambda packet: packet.pts)

    def keyframes(self):
        return [position for position, packet in enumerate(self.packets) if packet.is_key]


# ---- Files ----


@contextlib.contextmanager
def _refusals():
    try:
        yield
    except (av.FFmpegError, ValueError) as error:
        raise Refused(str(error)) from error


def _demux(container):
    return [packet for packet in container.demux(video=0) if packet.size]


def write(stream, container):
    file, options = io.BytesIO(), {"fflags": "+bitexact"}
    if container == "fragmented.mp4":
        options["movflags"] = "frag_keyframe+empty_moov"
    with (
        _refusals(),
        av.open(io.BytesIO(stream.header)) as header,
        av.open(file, "w", MUXERS.get(container, container), options) as output,
    ):
        track = output.add_stream_from_template(header.streams.video[0], opaque=True)
        track.time_base = stream.time_base
        # Without a header of its own, a stream has to begin with its parameter sets.
        extradata = header.streams.video[0].codec_context.extradata or b""
        in_band = container in (*RAW_MUXERS, "ts", "mpg") and extradata.startswith((b"\0\0\1", b"\0\0\0\1"))
        for position, packet in enumerate(stream.packets):
            lacks_sets = in_band and position == 0 and extradata not in packet.data
            stored = av.Packet(extradata + packet.data if lacks_sets else packet.data)
            stored.stream, stored.time_base, stored.is_keyframe = track, stream.time_base, packet.is_key
            stored.pts, stored.dts, stored.duration = packet.pts, packet.dts, 1
            output.mux(stored)
    return file.getvalue()


def _as_stored(stream, stored, header):
    """The stream with the bytes and flags that a demuxer gave for its packets."""
    if len(stored) != len(stream.packets):
        raise Refused("the demuxer splits the stream differently")
    pairs = zip(stream.packets, stored, strict=True)
    return stream._replace(
        packets=[packet._replace(data=bytes(new), is_key=new.is_keyframe) for packet, new in pairs], header=header
    )


def _display_order(container, packets):
    """The packets' numbers in the order of their pictures. Not every encoder's timestamps tell it."""
    codec = container.streams.video[0].codec_context
    codec.thread_count = 1
    numbered = [av.Packet(bytes(packet)) for packet in packets]
    for number, packet in enumerate(numbered):
        packet.pts = number
    return [frame.pts for packet in (*numbered, None) for frame in codec.decode(packet)]


def encoded(encoding, repeats_headers=False, crop=None):
    """`crop` is the pixels that the SPS cuts off at the left, right, top and bottom."""
    filters = ["dump_extra"] * repeats_headers
    if crop:
        name = {"x264": "h264_metadata", "x265": "hevc_metadata"}[encoding.encoder]
        filters.insert(0, "{}=crop_left={}:crop_right={}:crop_top={}:crop_bottom={}".format(name, *crop))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "encoded.nut")
        encoders.encode(encoding._replace(options=f"{encoding.options} -bsf:v {','.join(filters) or 'null'}"), path)
        header, pictures = path.read_bytes(), program_oracle.decode(path).frames
    with av.open(io.BytesIO(header)) as container:
        stored = _demux(container)
        order = _display_order(container, stored)
    assert sorted(order) == list(range(len(stored))) and len(set(pictures)) == len(order), encoding
    pts = [order.index(number) for number in range(len(stored))]
    delay = max(number - shown for number, shown in enumerate(pts))
    packets, gop, gop_before = [], 0, 0
    for number, packet in enumerate(stored):
        # The keyframes of intra refresh are no clean starts.
        if packet.is_keyframe and "intra-refresh" not in encoding.options:
            gop_before, gop = gop, number
        needs = gop_before if pts[number] < pts[gop] else gop
        picture = pictures[pts[number]]
        packets.append(
            Packet(bytes(packet), pts[number], number - delay, packet.is_keyframe, picture, number, gop, needs)
        )
    return Stream(packets, header)


# ---- Edits of a stream ----


def remux(stream, container):
    data = write(stream, container)
    with _refusals(), av.open(io.BytesIO(data)) as file:
        return _as_stored(stream, _demux(file), data)


def trim(stream, start, stop):
    """A stream copy of some packets. Its times begin at 0."""
    packets = stream.packets[start:stop]
    return retime(stream._replace(packets=packets), lambda tick: tick - min(packet.pts for packet in packets))


def retime(stream, new_tick):
    """`new_tick` is an increasing function."""
    packets = [packet._replace(pts=new_tick(packet.pts), dts=new_tick(packet.dts)) for packet in stream.packets]
    return stream._replace(packets=packets)


def without_pts(stream, start):
    """From a packet on, decoding times take the place of the PTS, as after muxing a raw stream."""
    delay = max(packet.pts - packet.dts for packet in stream.packets)
    restamped = [packet._replace(pts=packet.dts + delay) for packet in stream.packets[start:]]
    return stream._replace(packets=stream.packets[:start] + restamped)


def appended(first, second):
    """The packets of both under the first one's header, with times that continue."""
    shift = max(first.shown()[-1].pts + 1 - second.shown()[0].pts, first.packets[-1].dts + 1 - second.packets[0].dts)
    later = [packet._replace(part=1) for packet in retime(second, lambda tick: tick + shift).packets]
    return first._replace(packets=first.packets + later)


def concat_demuxer(first, second, container):
    with tempfile.TemporaryDirectory() as folder:
        for name, part in (("first", first), ("second", second)):
            Path(folder, f"{name}.{container}").write_bytes(write(part, container))
        Path(folder, "list").write_text(f"file first.{container}\nfile second.{container}\n")
        with _refusals(), av.open(f"{folder}/list", format="concat") as joined:
            stored, header = _demux(joined), io.BytesIO()
            # NUT keeps the codec parameters just as they are, which the demuxer may have converted.
            with av.open(header, "w", "nut") as output:
                track = output.add_stream_from_template(joined.streams.video[0], opaque=True)
                packet = av.Packet(bytes(stored[0]))
                packet.stream, packet.pts, packet.dts, packet.time_base = track, 0, 0, first.time_base
                packet.is_keyframe = True
                output.mux(packet)
    return _as_stored(appended(first, second), stored, header.getvalue())


def lose_packet(stream, position):
    return stream._replace(packets=stream.packets[:position] + stream.packets[position + 1 :])


# ---- Edits of a file ----


def ts_video_packets(data):
    """For each 188-byte packet of the video: its offset, and the position in the stream of the packet that it is of."""
    position = -1
    for offset in range(0, len(data), TS_PACKET_BYTES):
        flags_and_pid = int.from_bytes(data[offset + 1 : offset + 3])
        if flags_and_pid & 0x1FFF == TS_VIDEO_PID:
            position += bool(flags_and_pid & 0x4000)  # payload_unit_start_indicator
            yield offset, position


def _box(kind, content):
    return struct.pack(">I4s", 8 + len(content), kind) + content


def _with_box_changed(data, path, change):
    """An MP4 with the content of the box at `path` changed. Its moov must come last, so that no sample moves."""
    if not path:
        return change(data)
    offset = 0
    while data[offset + 4 : offset + 8] != path[0]:
        assert offset < len(data), f"there is no {path[0]} box"
        offset += int.from_bytes(data[offset : offset + 4])
    end = offset + int.from_bytes(data[offset : offset + 4])
    return data[:offset] + _box(path[0], _with_box_changed(data[offset + 8 : end], path[1:], change)) + data[end:]


def _timescale(data, header_box):
    at = data.rindex(header_box) + 16
    return int.from_bytes(data[at : at + 4])


def with_edit_list(stream, container, edits):
    """An MP4 or MOV that shows each edit's (first frame, number of frames) of a stream at a constant rate."""
    data = write(stream, container)
    movie_ticks, media_ticks = (_timescale(data, box) * stream.time_base for box in (b"mvhd", b"mdhd"))
    delay = stream.shown()[0].pts - stream.packets[0].dts
    entries = [
        struct.pack(">IiI", int(count * movie_ticks), int((first + delay) * media_ticks), 1 << 16)
        for first, count in edits
    ]
    content = struct.pack(">II", 0, len(entries)) + b"".join(entries)
    return _with_box_changed(data, [b"moov", b"trak", b"edts", b"elst"], lambda _: content)


def with_clean_aperture(data, size, crop):
    """An MP4 or MOV whose clap box leaves (width, height, left, top) of its pictures of that size."""
    width, height, left, top = crop
    # Its fields are fractions, and the offsets are those of the centre.
    fields = width, 1, height, 1, 2 * left + width - size[0], 2, 2 * top + height - size[1], 2

    def add_to_entry(stsd):
        fixed, boxes = stsd[16:94], stsd[94:]
        return stsd[:8] + _box(stsd[12:16], fixed + _box(b"clap", struct.pack(">8i", *fields)) + boxes)

    return _with_box_changed(data, [b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd"], add_to_entry)
