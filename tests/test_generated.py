"""Streams that are generated and edited from a seed give the right frames, or an error where an edit harmed them.

`python tests/test_generated.py SEED...` writes those seeds' files to the working directory, and checks them.
"""

import itertools
import sys
from pathlib import Path

import numpy as np
import program_oracle
import pytest
import recipes
from surveys import inconsistencies, spans, survey

SECONDS_ALLOWED = 0.002  # Containers round times to a millisecond.
PACKETS_BEFORE_OUTPUT = 8  # at most, that a decoder takes in these streams before it gives a frame


def exact_faults(ours, pictures, seconds):
    """An intact file has these pictures and no others, and `seconds` apart if that is known."""
    if len(ours.frames) != len(pictures):
        yield f"len() is {len(ours.frames)} instead of {len(pictures)}"
    pairs = list(enumerate(zip(ours.frames, pictures, strict=False)))
    if wrong := [index for index, (frame, picture) in pairs if frame and frame != picture]:
        yield f"frames {spans(wrong)} are silently wrong"
    if ours.error:
        yield f"frames {spans(index for index, frame in enumerate(ours.frames) if not frame)} raise: {ours.error}"
    if seconds and ours.frames == pictures:
        errors = np.subtract(ours.seconds, seconds)
        if len(late := np.flatnonzero(abs(errors - np.median(errors)) > SECONDS_ALLOWED)):
            yield f"frames {spans(late.tolist())} have the wrong times"


def is_in_order(frames, pictures):
    remaining = iter(pictures)
    return all(frame in remaining for frame in frames)


def placement_faults(ours, pictures, seconds):
    """Each frame of a harmed file that does not raise is one of the original pictures, in its place."""
    if damaged := [index for index, frame in enumerate(ours.frames) if frame and frame not in pictures]:
        yield f"frames {spans(damaged)} are silently damaged"
    given = [(frame, time) for frame, time in zip(ours.frames, ours.seconds, strict=True) if frame in pictures]
    if not is_in_order([frame for frame, _ in given], pictures):
        yield "pictures are out of order"
    elif seconds and given:
        # A muxer may shift all times alike, and a join may have a picture twice.
        shifts = [
            np.array([time - due for picture, due in zip(pictures, seconds, strict=True) if picture == frame])
            for frame, time in given
        ]
        if not any(all(abs(others - shift).min() <= SECONDS_ALLOWED for others in shifts) for shift in shifts[0]):
            yield "pictures stand at the wrong times"


def is_as_ffmpeg_unawares(ours, theirs, video):
    """Whether FFmpeg notices no harm, and each frame that does not raise is its frame."""
    complaints, expected, frames = theirs.complaints, theirs.frames, ours.frames
    pictures = {packet.picture for packet in video.stream.packets}
    if complaints and not all(video.stream.decodable()[:PACKETS_BEFORE_OUTPUT]):
        # What it says of a start without references tells nothing of the rest, so compare from the first true picture.
        complaints = theirs.later_complaints
        expected = list(itertools.dropwhile(lambda frame: frame not in pictures, expected))
        frames = list(itertools.dropwhile(lambda frame: frame is None, frames))
    if video.is_two_files:  # The continuity counter jumps between them, whether or not the join harms a picture.
        complaints = [complaint for complaint in complaints if not program_oracle.LOST_TS_PACKETS.search(complaint)]
    if complaints or len(frames) != len(expected):
        return False
    # Where a decoder reads past the end of its data, two builds make different garbage.
    pairs = zip(frames, expected, strict=True)
    return all(one in (None, other) or not pictures & {one, other} for one, other in pairs)


def without_early_garbage(ours, theirs, video):
    """Only H.264 and HEVC name their references, so in other codecs a loss may not show until a later picture.

    If it is reported then, the pictures before may be whatever FFmpeg makes of them.
    """
    if video.encoding.encoder in ("x264", "x265") or not ours.error:
        return ours
    garbage = set(theirs.frames) - {packet.picture for packet in video.stream.packets}
    garbage |= {frame for frame in theirs.frames if theirs.frames.count(frame) > 1}  # a stale reference, shown again
    return ours._replace(frames=[None if frame in garbage else frame for frame in ours.frames])


def is_misconfigured(theirs, video):
    """Whether a join has left one part with the other's settings.

    Its pictures then decode to garbage or out of order, often with no fault that a decoder could notice.
    """
    if video.has_headers_throughout or not video.has_unlike_parts:
        return False
    keyframes = {}
    for packet in itertools.compress(video.stream.packets, video.stream.decodable()):
        keyframes.setdefault((packet.part, packet.gop), packet.picture)
    pictures = [packet.picture for packet in video.stream.shown()]
    true_frames = [frame for frame in theirs.frames if frame in pictures]
    return not set(true_frames).issuperset(keyframes.values()) or not is_in_order(true_frames, pictures)


def untouched_pictures(video, theirs):
    """The decodable pictures that depend on no GOP that lost data."""
    gops, decoded = {}, set(theirs.frames)
    for packet in itertools.compress(video.stream.packets, video.stream.decodable()):
        if not video.harmed_gops & {(packet.part, packet.gop), (packet.part, packet.needs)}:
            gops.setdefault((packet.part, packet.gop), []).append(packet)
    # Keyframes before the first parameter sets are not decodable, though the ffmpeg program looks ahead for those.
    if video.is_two_files and not video.has_headers_throughout and video.stream.packets[0].number > 0:
        gops = {(part, gop): packets for (part, gop), packets in gops.items() if part > 0}
    # An edit can also leave a GOP without its parameter sets, and only decoding tells. But where HEVC has them all,
    # it is FFmpeg that is wrong if it rejects pictures after a join.
    needs_no_proof = video.encoding.encoder == "x265" and video.has_headers_throughout
    pictures_by_gop = ([packet.picture for packet in packets] for packets in gops.values())
    return [picture for gop in pictures_by_gop if needs_no_proof or decoded.issuperset(gop) for picture in gop]


def faults(video, path):
    path.write_bytes(video.data)
    ours, stream = survey(path), video.stream
    theirs = None if video.edit_list or video.container_crop else program_oracle.decode(path)
    if theirs and is_misconfigured(theirs, video):
        has_garbage = not {packet.picture for packet in stream.packets}.issuperset(ours.frames)
        if theirs.later_complaints and has_garbage and not ours.error and ours.frames != theirs.frames:
            yield f"nothing raises, but FFmpeg says {sorted(theirs.later_complaints)}"
        return
    yield from inconsistencies(path, ours, requests=12, batches=6, thread_counts=(1, 2, 5, 1))

    def seconds_of(ticks):
        return [float(tick * stream.time_base) for tick in ticks] if video.has_true_times else None

    if video.edit_list:  # FFmpeg gets some edit lists wrong.
        pictures = [packet.picture for packet in video.edit_list]
        if "intra-refresh=1" in video.encoding.options:  # The demuxer begins an edit too late to refresh the picture.
            yield from placement_faults(ours, pictures, None)
        else:
            yield from exact_faults(ours, pictures, seconds_of(range(len(pictures))))
        return
    if video.container_crop:  # FFmpeg ignores it before version 7.1.
        plain = path.with_stem("uncropped")
        plain.write_bytes(video.data_without_crop)
        yield from exact_faults(ours, program_oracle.decode(plain, crop=video.container_crop).frames, None)
        return

    decodable = stream._replace(packets=list(itertools.compress(stream.packets, stream.decodable()))).shown()
    # A cut at the start does no harm: what comes before the first decodable keyframe has no index.
    is_cut_within = any(
        packet.part > 0 and not whole for packet, whole in zip(stream.packets, stream.decodable(), strict=True)
    )
    is_intact = not video.harmed_gops and not is_cut_within and decodable
    if is_intact and theirs.frames == [packet.picture for packet in decodable]:
        yield from exact_faults(ours, theirs.frames, seconds_of(packet.pts for packet in decodable))
        return

    if not is_as_ffmpeg_unawares(ours, theirs, video):
        shown = stream.shown()
        for fault in placement_faults(
            without_early_garbage(ours, theirs, video), [p.picture for p in shown], seconds_of(p.pts for p in shown)
        ):
            yield f"{fault} (FFmpeg decodes {len(theirs.frames)} of {len(shown)} and says {sorted(theirs.complaints)})"
    untouched = untouched_pictures(video, theirs)
    if missing := sum(max(untouched.count(picture) - ours.frames.count(picture), 0) for picture in set(untouched)):
        yield f"{missing} of the {len(untouched)} pictures of untouched GOPs cannot be read: {ours.error}"


def report(seed):
    """Nothing if all is right."""
    video = recipes.make(seed)
    found = list(faults(video, Path(f"generated-{seed}.{video.container}")))
    lines = [f"seed {seed}:", *(f"  {step}" for step in video.steps), *(f"  FAULT: {fault}" for fault in found)]
    return "\n".join(lines) if found else ""


def check(seeds):
    if reports := list(filter(None, map(report, seeds))):
        pytest.fail("\n".join([*reports, "To make a file again: python tests/test_generated.py SEED"]), pytrace=False)


@pytest.mark.parametrize("turn", range(5))
def test_a_few(turn):
    check(range(turn * recipes.SEEDS_PER_ENCODING, turn * recipes.SEEDS_PER_ENCODING + 6))


@pytest.mark.slow
@pytest.mark.parametrize("first_seed", range(0, 2000, 50))
def test_many(first_seed):
    check(range(first_seed, first_seed + 50))


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        print(report(int(argument)) or f"seed {argument} is right", flush=True)
