"""The kinds of file that the classic datasets hold are indexed from their headers, and give FFmpeg's frames."""

import itertools
import random
from fractions import Fraction
from pathlib import Path

import av
import program_oracle
import pytest
from surveys import inconsistencies, survey
from videos import X264, X265, case, encode, ffmpeg, odd, packets_of

import vidtensor as vt

XVID = "-c:v libxvid -g 12 -q 4"
VOL, VOP = b"\0\0\1\x20", b"\0\0\1\xb6"  # start codes
DELAYED = b"\x7f"  # Video for Windows stores this for a frame that the encoder has not given yet.


def decodes_at_open(path):
    """Opening decodes one frame, for the metadata."""
    decoder = vt.VideoDecoder(path)
    return decoder.index.method == "counted" or decoder.stats.frames_decoded > len(decoder) / 4


def check_frames(path):
    ours = survey(path)
    assert ours.frames == program_oracle.decode(path).frames
    assert not list(inconsistencies(path, ours, requests=6, batches=4, thread_counts=(1, 2)))


def write_avi(name, chunks):
    with av.open(name, "w") as container:
        stream = container.add_stream("mpeg4", 30, width=96, height=64)
        stream.codec_context.codec_tag = "XVID"
        for number, (data, is_keyframe) in enumerate(chunks):
            packet = av.Packet(data)
            packet.pts = packet.dts = number
            packet.time_base, packet.is_keyframe, packet.stream = Fraction(1, 30), is_keyframe, stream
            container.mux(packet)
    return Path(name).resolve()


def packed_chunks(b_frames=2):
    chunks = [(bytes(it), it.is_keyframe) for it in packets_of(encode("whole.avi", f"{XVID} -bf {b_frames}"))]
    assert any(data.count(VOP) == 2 for data, _ in chunks)
    return chunks


@pytest.mark.parametrize(
    "path",
    [
        *map(odd, ["packed.avi", "bframes.avi", "nopts.avi", "overcount.avi", "res_change.ts"]),
        *map(case, ["joined_profile.mp4", "sets_repeated_after_first.mp4", "stsd_h264.mp4", "recovery_inexact.mp4"]),
    ],
    ids=lambda path: path.name,
)
def test_listed_files(path):
    assert not decodes_at_open(path)
    check_frames(path)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((f"packed{b_frames}.avi", f"{XVID} -bf {b_frames}") for b_frames in (1, 2, 3)),
        ("plain.avi", f"{XVID} -bf 0"),
        ("lavc.avi", "-c:v mpeg4 -g 12 -bf 2 -q 4"),
        ("h264.avi", X264),
        ("h264_open.avi", f"{X264} -x264-params open-gop=1"),
        ("hevc.hevc", X265),
        ("depth.mkv", "-c:v ffv1 -g 1 -pix_fmt gray16le"),
        ("lossless.mkv", "-c:v ffv1 -level 3 -g 6"),
        ("png.mov", "-c:v png"),
        ("hidden_frames.mp4", "-c:v libvpx-vp9 -g 30 -auto-alt-ref 1 -lag-in-frames 16 -cpu-used 4"),
    ],
)
def test_encoded_files(name, options):
    path = encode(name, options)
    assert not decodes_at_open(path)
    check_frames(path)


def test_a_packed_b_frame_that_is_not_wanted_is_not_decoded():
    decoder = vt.VideoDecoder(write_avi("one_gop.avi", packed_chunks()))
    last_of_gop = decoder.index.keyframe_indices[1] - 1
    before = decoder.stats.frames_decoded
    decoder[last_of_gop]
    assert decoder.stats.frames_decoded - before < last_of_gop


@pytest.mark.parametrize("delayed", [0, 2])
def test_a_clip_cut_from_a_packed_file(delayed):
    """HMDB51's clips were cut without encoding, so they may begin with a B-frame that lacks a reference."""
    chunks = packed_chunks()
    keyframes = [number for number, (data, _) in enumerate(chunks) if VOL in data]
    for start, end in itertools.product(keyframes[:3], range(len(chunks) - 5, len(chunks))):
        path = write_avi("clip.avi", [(DELAYED, False)] * delayed + chunks[start:end])
        assert not decodes_at_open(path), (start, end)
        assert survey(path).frames == program_oracle.decode(path).frames, (start, end)


def test_a_packed_file_that_was_cut_at_a_placeholder_and_spliced_has_ffmpegs_frame_numbers():
    """Xvid flags a keyframe's placeholder as a keyframe too, so cutting tools stop there."""
    whole = encode("whole.avi", f"{XVID} -bf 2", "-f lavfi -i testsrc2=s=96x64:r=25:d=3")
    chunks = [(bytes(it), it.is_keyframe) for it in packets_of(whole)]
    keyframes = [number for number, (data, _) in enumerate(chunks) if VOL in data]
    placeholder, flag = chunks[keyframes[1] + 2]
    first = chunks[0][0][: chunks[0][0].index(VOP)] + placeholder, flag
    for resumed in keyframes:
        path = write_avi("cut.avi", [first, *chunks[keyframes[1] + 3 : keyframes[2]], *chunks[resumed:]])
        assert len(vt.VideoDecoder(path)) == len(program_oracle.decode(path).frames), resumed


@pytest.mark.parametrize("seed", [*range(12), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(12, 400))])
def test_edited_packed_files(seed):
    """Whether or not the headers can prove the count, it is FFmpeg's."""
    rng = random.Random(seed)
    chunks = packed_chunks(rng.choice([1, 2, 3]))
    placeholders = [chunk for chunk in chunks if len(chunk[0]) < 10]
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(1, len(chunks))
        edit = rng.choice(["repeat a placeholder", "delay", "drop a placeholder", "unsign", "restart"])
        if edit == "repeat a placeholder":
            chunks.insert(at, rng.choice(placeholders))
        elif edit == "delay":
            chunks.insert(at, (DELAYED, False))
        elif edit == "drop a placeholder":
            chunks.remove(rng.choice([chunk for chunk in chunks if chunk in placeholders]))
        elif edit == "unsign":
            chunks = [(data.replace(b"DivX", b"Divx"), is_keyframe) for data, is_keyframe in chunks]
        else:
            chunks[at:] = chunks[: len(chunks) - at]
    path = write_avi("edited.avi", chunks)
    ours, theirs = survey(path), program_oracle.decode(path)
    assert ours.frames == theirs.frames or ours.error
    assert not list(inconsistencies(path, ours, requests=4, batches=3, thread_counts=(1,)))


SECOND_PARTS = {
    "size": "-s 128x96",
    "profile": "-profile:v baseline",
    "depth": "-pix_fmt yuv420p10le",
    "chroma": "-pix_fmt yuv444p",
    "colour": "-color_range pc -colorspace bt709",
}


@pytest.mark.parametrize("extension", ["ts", "h264"])
@pytest.mark.parametrize("change", SECOND_PARTS)
def test_joined_recordings(change, extension):
    parts = [encode(f"{n}.{extension}", f"{X264} -t 1 {it}") for n, it in enumerate(["", SECOND_PARTS[change]])]
    path = Path(f"joined.{extension}").resolve()
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    assert not decodes_at_open(path)
    assert survey(path).frames == [frame for part in parts for frame in program_oracle.decode(part).frames]
    assert not list(inconsistencies(path, survey(path), requests=8, batches=4, thread_counts=(1, 2)))


@pytest.mark.parametrize("extension", ["avi", "mkv"])
def test_a_joined_part_with_as_many_macroblocks_as_the_container_says(extension):
    sizes = ["90x60", "64x48", "96x64"]
    parts = [encode(f"{size}.ts", f"{X264} -t 1 -bf 0 -s {size}") for size in sizes]
    Path("joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    path = Path(f"joined.{extension}").resolve()
    ffmpeg(f"-i joined.ts -c copy {path}")
    assert not list(inconsistencies(path, survey(path), requests=16, batches=4, thread_counts=(1, 2)))


def test_padding_after_every_picture_is_not_damage():
    chunks = [(bytes(it) + b"\xaa" * 40, it.is_keyframe) for it in packets_of(encode("plain.avi", f"{XVID} -bf 0"))]
    check_frames(write_avi("padded.avi", chunks))


def test_a_slice_that_ends_early_is_damage_from_the_first_picture_on():
    chunks = [(bytes(it), it.is_keyframe) for it in packets_of(encode("plain.avi", f"{XVID} -bf 0"))]
    keyframe = [number for number, (_, is_keyframe) in enumerate(chunks) if is_keyframe][1]
    chunks[keyframe + 1] = (chunks[keyframe + 1][0] + b"\xaa" * 40, False)
    with pytest.raises(vt.DecodeError, match="corrupt"):
        vt.VideoDecoder(write_avi("damaged.avi", chunks))[keyframe + 1]


def test_a_small_still_picture_is_not_taken_for_a_placeholder():
    path = encode("still.avi", "-c:v mpeg4 -g 16 -bf 3", "-f lavfi -i color=s=96x64:d=2")
    assert not decodes_at_open(path)
    check_frames(path)
