"""The kinds of file that readers get wrong, in other mixes of codec and container than the listed files have."""

import shutil
from fractions import Fraction
from pathlib import Path

import av
import h264
import numpy as np
import oracle
import pytest
from videos import BASE, PATTERN, X264, X265, encode, ffmpeg, odd, packets_of, remux, with_data, with_matrix

import vidtensor as vt

CODECS = {
    "h264": X264,
    "h264-open": f"{X264} -x264-params open-gop=1:b-adapt=0:bframes=3",
    "h264-refresh": f"{X264} -bf 0 -x264-params intra-refresh=1:ref=1",
    "h264-slices": f"{X264} -x264-params slices=3 -flags +ildct+ilme",
    "hevc": f"{X265}:open-gop=0",
    "hevc-open": f"{X265}:open-gop=1:bframes=3:b-adapt=0",
    "mpeg2": "-c:v mpeg2video -g 12 -bf 2 -q 4",
    "mpeg1": "-c:v mpeg1video -g 12 -bf 2 -q 4",
    "mpeg4": "-c:v mpeg4 -g 12 -bf 2 -q 4",
    "xvid": "-c:v libxvid -g 12 -bf 2 -q 4",
    "vp8": "-c:v libvpx -g 12 -cpu-used 8",
    "vp9": "-c:v libvpx-vp9 -g 12 -cpu-used 8 -deadline realtime",
    "av1": "-c:v libaom-av1 -g 20 -cpu-used 8",
    "theora": "-c:v libtheora -g 12 -q 7",
    "wmv2": "-c:v wmv2 -g 12 -q 4",
    "flv1": "-c:v flv -g 12 -q 4",
    "mjpeg": "-c:v mjpeg -q 4",
    "ffv1": "-c:v ffv1 -g 12",
    "huffyuv": "-c:v huffyuv",
    "png": "-c:v png -pix_fmt rgba",
    "palette": "-c:v rawvideo -pix_fmt pal8",
    "qtrle": "-c:v qtrle -g 12",
    "gif": "-c:v gif",
    "raw": "-pix_fmt yuv420p",
    "depth": "-c:v ffv1 -pix_fmt gray16le",
    "hevc-depth": f"{X265} -pix_fmt gray12le",
    "vp9-12bit": "-c:v libvpx-vp9 -cpu-used 8 -deadline realtime -pix_fmt yuv444p12le",
    "vp9-alpha": "-c:v libvpx-vp9 -cpu-used 8 -deadline realtime -pix_fmt yuva420p",
}
MIXES = """
    h264.flv h264.nut h264.asf h264.vob h264.m2ts h264.3gp h264-open.mkv h264-open.ts h264-open.avi h264-open.h264
    h264-refresh.ts h264-refresh.mkv h264-slices.mp4 hevc.ts hevc.mkv hevc-open.ts hevc-open.mkv hevc-open.hevc
    mpeg2.ts mpeg2.vob mpeg2.mkv mpeg2.m2v mpeg2.mov mpeg2.avi mpeg1.mpg mpeg4.mp4 mpeg4.mkv mpeg4.ts xvid.avi
    vp8.ivf vp8.ogg vp9.mp4 vp9.ivf av1.mp4 av1.webm av1.obu theora.ogv wmv2.wmv flv1.flv mjpeg.avi mjpeg.mjpeg ffv1.mkv
    huffyuv.avi png.mov palette.avi palette.mov qtrle.mov gif.gif raw.y4m depth.mkv hevc-depth.mp4
    vp9-12bit.webm vp9-alpha.webm
""".split()  # noqa: SIM905


@pytest.mark.parametrize("name", MIXES)
def test_codec_in_container(name, capfd):
    decoder = oracle.check_video(encode(name, CODECS[Path(name).stem]))
    assert len(decoder) >= 58
    assert capfd.readouterr() == ("", "")


# ---- Counts ----


@pytest.mark.parametrize("codec", ["h264-open", "hevc-open", "mpeg4", "vp9", "av1"])
def test_edit_list(codec):
    whole = encode("whole.mp4", CODECS[codec])
    decoder = oracle.check_video(encode("cut.mp4", "-c copy", f"-ss 0.55 -i {whole}"))
    assert len(decoder) == 43


@pytest.mark.parametrize("container", ["ts", "mkv", "mp4"])
@pytest.mark.parametrize("codec", ["h264", "h264-open", "hevc-open"])
@pytest.mark.parametrize("at_keyframe", [False, True])
def test_stream_that_starts_late(codec, container, at_keyframe):
    whole = encode(f"whole.{container}", CODECS[codec])
    first = [n for n, packet in enumerate(packets_of(whole)) if packet.is_keyframe][1] if at_keyframe else 5
    cut = remux(whole, f"cut.{container}", lambda n, packet: [packet] * (n >= first))
    decoder = oracle.check_video(cut, pictures=list(oracle.sequential_decode(whole))[12:])
    assert len(decoder) == 48


@pytest.mark.parametrize("flags", ["frag_keyframe+empty_moov", "frag_keyframe+dash+global_sidx", "frag_every_frame"])
def test_fragments_between_sound(flags):
    path = encode("fragments.mp4", f"{X265} -c:a aac -movflags {flags}", f"{PATTERN} -f lavfi -i sine=d=2")
    assert len(oracle.check_video(path)) == 60


@pytest.mark.parametrize("container", ["webm", "ivf"])
def test_invisible_vp8_frames(container):
    options = "-c:v libvpx -auto-alt-ref 1 -lag-in-frames 16 -g 50 -b:v 100k"
    source = "-f lavfi -i testsrc=s=96x64:r=30:d=4 -pix_fmt yuv420p"
    encode("first.webm", f"{options} -pass 1", source)
    path = encode(f"hidden.{container}", f"{options} -pass 2", source)
    assert len(oracle.check_video(path)) == 120 < len(packets_of(path))


@pytest.mark.parametrize("container", ["avi", "mp4"])
def test_not_coded_frames(container):
    whole = encode(f"whole.{container}", "-c:v mpeg4 -g 12")

    def skip_some(number, packet):
        # A P-picture at its place in the second, with vop_coded = 0.
        header = int(f"0101{number % 30:05b}100111", 2) << 1 | 1
        return [
            with_data(packet, b"\0\0\1\xb6" + header.to_bytes(2, "big"))
            if number % 12 == 11 and number < 59
            else packet
        ]

    assert len(oracle.check_video(remux(whole, f"skips.{container}", skip_some))) == 56


@pytest.mark.parametrize("container", ["h264", "ts", "mp4", "avi"])
def test_one_field_per_packet(container):
    pictures = h264.noise(24)
    Path("fields.h264").write_bytes(h264.one_field_per_packet(pictures))
    path = encode(f"muxed.{container}", "-c copy -bsf:v setts=ts=N*DURATION", "-r 50 -i fields.h264")
    assert len(packets_of(path)) == 48
    assert len(oracle.check_video(path, pictures=pictures)) == 24


# ---- Seeks ----


@pytest.mark.parametrize("declared", [None, 0, 1])
@pytest.mark.parametrize("container", ["h264", "ts", "mp4"])
def test_reordering_that_is_understated(container, declared):
    pictures = h264.noise(24)
    units = list(h264.reordered(pictures, [0, 1, 2, 6, 5, 4, 3, 7], declared))
    Path("raw.h264").write_bytes(b"".join(data for _, data in units))

    def stamp(number, packet):
        packet.time_base, packet.duration, packet.dts, packet.pts = Fraction(1, 25), 1, number, units[number][0] + 3
        return [packet]

    oracle.check_video(remux("raw.h264", f"muxed.{container}", stamp), pictures=pictures)


@pytest.mark.parametrize("layers", [2, 4])
def test_hevc_sub_layers(layers):
    packets = []
    with av.open("layers.mp4", "w") as container:
        stream = container.add_stream("libx265", 30, width=160, height=120)
        stream.options = {
            "x265-params": f"log-level=none:pools=none:keyint=32:bframes=7:b-adapt=0:temporal-layers={layers}"
        }
        for frame in av.open(str(BASE)).decode(video=0):
            frame.pict_type, frame.pts, frame.time_base = 0, frame.pts // 512, Fraction(1, 30)
            packets += stream.encode(frame)
        for number, packet in enumerate(packets + stream.encode()):
            packet.dts = number - 8  # x265 works these out for one layer of B-frames only
            container.mux(packet)
    assert len({bytes(packet)[5] & 7 for packet in packets_of("layers.mp4")}) == layers
    # With two layers x265 understates its reordering, and FFmpeg's versions differ in how they then shuffle frames.
    Path("sequential.y4m").write_bytes(ffmpeg("-r 30 -i layers.mp4 -f yuv4mpegpipe -", library=True))
    oracle.check_video("layers.mp4", pictures=oracle.sequential_decode("sequential.y4m"))


@pytest.mark.parametrize("flagged", ["all", "first", "some false"])
@pytest.mark.parametrize(
    "name", ["h264.mp4", "hevc-open.mp4", "av1.mp4", "h264.mkv", "vp9.webm", "mpeg4.mp4", "wmv2.avi"]
)
def test_false_and_missing_key_flags(name, flagged):
    true = encode(name, CODECS[Path(name).stem])

    def flag(number, packet):
        packet.is_keyframe = {
            "all": True,
            "first": number == 0,
            "some false": packet.is_keyframe or number in (29, 40),
        }[flagged]
        return [packet]

    oracle.check_video(remux(true, f"false-{name}", flag), pictures=oracle.sequential_decode(true))


def test_parameter_sets_only_at_the_start():
    units = encode("each.h264", X264).read_bytes().split(b"\0\0\0\1")[1:]
    kept = [
        unit if n < 2 or unit[0] & 31 not in (7, 8) else unit.partition(b"\0\0\1")[2] for n, unit in enumerate(units)
    ]
    Path("once.h264").write_bytes(b"".join(b"\0\0\0\1" + unit for unit in kept if unit))
    assert Path("once.h264").stat().st_size < Path("each.h264").stat().st_size
    assert len(oracle.check_video("once.h264").index.keyframe_indices) == 5


@pytest.mark.parametrize("container", ["mp4", "mkv"])
@pytest.mark.parametrize("brought", [(7, 8), (8,)], ids=["both", "picture set"])
def test_a_splice_that_brings_its_parameter_sets_once(brought, container):
    parts = [encode(f"{n}.mp4", f"-frames:v 36 {X264} -bf 0 -coder 0 -crf {crf}") for n, crf in enumerate([18, 30, 18])]
    packets = [packet for part in parts for packet in packets_of(part)]

    def splice(number, _):
        data = bytes(packets[number])
        if number in (36, 72):
            units = ffmpeg(f"-i {parts[number // 36]} -c copy -frames:v 1 -f h264 -").split(b"\0\0\1")[1:]
            units = [unit.rstrip(b"\0") for unit in units if unit[0] & 31 in brought]
            data = b"".join(len(unit).to_bytes(4, "big") + unit for unit in units) + data
        packet = with_data(packets[number], data)
        packet.pts = packet.dts = number * packet.duration
        return [packet]

    path = remux(encode("thrice.mp4", "-c copy", f"-stream_loop 2 -i {parts[0]}"), f"spliced.{container}", splice)
    oracle.check_video(path, pictures=[picture for part in parts for picture in oracle.sequential_decode(part)])


def test_chained_ogg():
    link = encode("link.ogv", CODECS["theora"])
    Path("chain.ogv").write_bytes(link.read_bytes() * 2)
    oracle.check_video("chain.ogv", pictures=list(oracle.sequential_decode(link)) * 2)


def test_old_x264_is_known_by_its_first_packet():
    """Builds before 151 wrote 4:4:4 differently, and FFmpeg reads a stream by the build that signed it."""
    lossless = "-c:v libx264 -pix_fmt yuv444p -qp 0 -g 12 -sc_threshold 0 -x264-params cabac=0"
    data = encode("new.mp4", lossless, "-f lavfi -i mandelbrot=s=96x64 -frames:v 30").read_bytes()
    at = data.index(b"x264 - core ") + 12
    Path("old.mp4").write_bytes(data[:at] + b"142" + data[at + 3 :])
    oracle.check_video("old.mp4")
    assert (vt.VideoDecoder("old.mp4")[24:] != vt.VideoDecoder("new.mp4")[24:]).any()


@pytest.mark.parametrize(
    "name", ["mpeg2.vob", "h264.ts", "theora.ogv", "wmv2.wmv", "h264.flv", "vp9.webm", "prores.mkv"]
)
def test_a_late_frame_is_read_without_reading_the_file_again(name):
    source = "-f lavfi -i testsrc2=s=160x120:r=30:d=30 -f lavfi -i sine=d=30"
    path = encode(name, CODECS.get(Path(name).stem, "-c:v prores -profile:v 0"), source)
    decoder = vt.VideoDecoder(path)
    decoder[0]
    before = decoder.stats.bytes_read
    frame = decoder[700]
    assert decoder.stats.bytes_read - before < path.stat().st_size / 3
    assert (frame == decoder[:701][700]).all()


# ---- Times ----


@pytest.mark.parametrize("codec", ["h264", "hevc", "mpeg2"])
def test_times_that_reset(codec):
    parts = [encode(f"{n}.ts", f"-vf hue=h={90 * n} {CODECS[codec]}") for n in range(3)]
    Path("joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    decoder = oracle.check_video("joined.ts")
    assert len(decoder) == 180
    np.testing.assert_allclose(np.diff(decoder.index.pts_seconds), 1 / 30, atol=1e-6)


@pytest.mark.parametrize("container", ["mp4", "mkv", "ts"])
def test_decoding_times_passed_off_as_showing_times(container):
    def confuse(number, packet):
        packet.pts = packet.dts = number * packet.duration
        return [packet]

    decoder = oracle.check_video(remux(BASE, f"confused.{container}", confuse), pictures=oracle.sequential_decode(BASE))
    np.testing.assert_allclose(np.diff(decoder.index.pts_seconds), 1 / 30, atol=1e-3)


def test_reordering_that_begins_late_under_decoding_times():
    Path("types.txt").write_text("".join(f"{n} P -1\n" for n in range(1, 40)))
    raw = encode("late.h264", "-c:v libx264 -x264-params qpfile=types.txt:b-adapt=0:scenecut=0")

    def stamp(number, packet):
        packet.time_base, packet.duration, packet.pts, packet.dts = Fraction(1, 25), 1, number, number
        return [packet]

    oracle.check_video(remux(raw, "late.mp4", stamp), pictures=oracle.sequential_decode(raw))


def test_negative_times():
    path = encode("early.mkv", "-c:v libx264 -bf 0 -output_ts_offset -0.2 -avoid_negative_ts disabled")
    assert len(oracle.check_video(path)) == 60


# ---- Pictures ----


@pytest.mark.parametrize(
    "matrix", [(a, 0, 0, d) for a in (1, -1) for d in (1, -1)] + [(0, b, c, 0) for b in (1, -1) for c in (1, -1)]
)
def test_rotation_and_mirrors(matrix):
    decoder = oracle.check_video(with_matrix(encode("upright.mp4", f"-frames:v 5 {X264}"), "turned.mp4", *matrix))
    assert decoder.metadata.mirrored == (matrix[0] * matrix[3] - matrix[1] * matrix[2] < 0)
    if not decoder.metadata.mirrored or b"version 4." not in ffmpeg("-version"):  # FFmpeg 4 ignores mirrors
        played = np.frombuffer(ffmpeg("-i turned.mp4 -frames:v 1 -f rawvideo -pix_fmt gray -"), np.uint8)
        assert np.abs(decoder.get_frame_at(0, color="gray").data.ravel() - played.astype(int)).max() <= 1


@pytest.mark.parametrize("name", ["vp9.ivf", "vp8.ivf", "hevc.ts", "mpeg2.ts", "h264.mp4", "mjpeg.mkv"])
def test_size_change(name):
    for n, size in enumerate(["96:64", "130:90", "64:64"]):
        encode(f"{n}{name}", f"-frames:v 14 -vf scale={size} {CODECS[Path(name).stem]}")
    Path("list.txt").write_text("".join(f"file {n}{name}\n" for n in range(3)))
    decoder = oracle.check_video(encode(name, "-c copy", "-f concat -i list.txt"))
    assert decoder[:].shape[1:] == (64, 96, 3)


def test_colour_tags_are_each_frames_own():
    tags = [
        "-colorspace bt2020nc -color_range tv",
        "-colorspace bt709 -color_range tv",
        "-colorspace bt470bg -color_range pc",
    ]
    Path("joined.ts").write_bytes(
        b"".join(encode(f"{n}.ts", f"-frames:v 14 {X264} {tag}").read_bytes() for n, tag in enumerate(tags))
    )
    assert len({(picture.matrix, picture.full_range) for picture in oracle.sequential_decode("joined.ts")}) == 3
    oracle.check_video("joined.ts")


# ---- Streams and names ----


def test_several_video_streams():
    options = f"-map 0 -map 1 -map 2 {X264} -disposition:v:0 0 -disposition:v:1 default"
    path = encode("several.mkv", options, f"{PATTERN} -f lavfi -i sine=d=2 -f lavfi -i testsrc2=s=64x48:d=1")
    assert oracle.check_video(path, stream=2).stream_index == 2
    oracle.check_frames(path, oracle.sequential_decode(path, 0), stream_index=0)
    with pytest.raises(ValueError, match="not a video stream"):
        vt.VideoDecoder(path, stream_index=1)
    with pytest.raises(ValueError, match="not a valid stream"):
        vt.VideoDecoder(path, stream_index=3)


def test_a_still_beside_sound_is_no_video():
    encode("still.jpg", "-frames:v 1")
    path = encode("song.mkv", "-c:v copy", "-i still.jpg -f lavfi -i sine=d=1")
    with pytest.raises(vt.OpenError, match="cover art"):
        vt.VideoDecoder(path)
    assert len(vt.VideoDecoder(path, stream_index=0)) == 1


@pytest.mark.parametrize(
    "name", ["a:b.mp4", "concat:x.mp4", "100%d.png", "café 視頻.mp4", "\udce9.mp4", "wrong.m3u8", "none"]
)
@pytest.mark.parametrize("original", ["base.mp4", "plain.ts"])
def test_names_mean_nothing(name, original):
    shutil.copy(odd(original), name)
    assert (vt.VideoDecoder(name)[17] == vt.VideoDecoder(BASE)[17]).all()
