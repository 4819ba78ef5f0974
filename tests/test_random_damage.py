"""Random damage that the ffmpeg program notices never changes our frames without an error.

`python tests/test_random_damage.py SEED...` writes those seeds' files to the working directory, and checks them.
"""

import functools
import random
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import encoders
import program_oracle
import pytest
from surveys import Survey, inconsistencies, spans, survey

# Encoders in containers. Consecutive seeds damage the same file.
KINDS = """
    x264.ts vp9.webm x265.mp4 mpeg4.avi x264.mp4 x264.mkv x264.flv x264.h264 x265.ts x265.mkv vp8.webm vp9.ivf
    libaom.mp4 libaom.webm mpeg1.mpg mpeg2.ts mpeg2.mov xvid.avi mjpeg.avi mjpeg.mov ffv1.mkv theora.ogv flash.flv
    wmv2.wmv
""".split()  # noqa: SIM905
SEEDS_PER_FILE = 20
SECONDS_ALLOWED = 1e-6


class Original(NamedTuple):
    description: str
    suffix: str
    data: bytes
    surveyed: Survey
    complaints: set


@functools.lru_cache(maxsize=1)
def original_of(turn):
    encoder, suffix = KINDS[turn % len(KINDS)].split(".")
    encoding = encoders.draw_encoding(encoder, turn)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"intact.{suffix}")
        encoders.encode(encoding._replace(options=f"{encoding.options} -fflags +bitexact"), path)
        ours, theirs = survey(path), program_oracle.decode(path)
        assert ours.frames == theirs.frames != [], f"the intact file is read wrongly: {encoding}, as {suffix}"
        return Original(f"{encoding}, as {suffix}", suffix, path.read_bytes(), ours, theirs.complaints)


def damage(rng, intact):
    """Returns the damaged bytes, and what was done to them."""
    data, start, length = bytearray(intact), rng.randrange(len(intact)), rng.choice([4, 32, 188, 512, 2048])
    match rng.choice(["flip", "flip", "zero", "remove"]):
        case "flip":
            bits = sorted(rng.sample(range(8 * len(data)), rng.choice([1, 1, 3, 10])))
            for bit in bits:
                data[bit // 8] ^= 1 << bit % 8
            return data, f"flip the (byte, bit)s {[divmod(bit, 8) for bit in bits]}"
        case "zero":
            data[start : start + length] = bytes(len(data[start : start + length]))
            return data, f"zero {length} bytes at {start}"
    del data[start : start + length]
    return data, f"remove {length} bytes at {start}"


def silent_changes(ours, original, path):
    """How the frames differ from the original's, if nothing raises although FFmpeg complains."""
    if ours.error or (ours.frames, ours.seconds) == (original.surveyed.frames, original.surveyed.seconds):
        return
    theirs = program_oracle.decode(path)
    if not (complaints := sorted(theirs.complaints - original.complaints)):
        return
    frames, seconds = original.surveyed.frames, original.surveyed.seconds
    # A file that has lost only its start is like one that was cut there.
    if ours.frames == theirs.frames == frames[-len(ours.frames) :]:
        return
    changed = {"are damaged": [], "have another index": [], "have another time": []}
    for index, frame in enumerate(ours.frames):
        if frame not in frames:
            changed["are damaged"].append(index)
        elif frames.index(frame) != index:
            changed["have another index"].append(index)
        elif abs(ours.seconds[index] - seconds[index]) > SECONDS_ALLOWED:
            changed["have another time"].append(index)
    changes = [f"frames {spans(indices)} {how}" for how, indices in changed.items() if indices]
    # A file that only ends early is like a truncated one, whose len() counts the frames that remain.
    if len(ours.frames) < min(len(theirs.frames), len(frames)):
        changes.append(f"len() is {len(ours.frames)}, where FFmpeg decodes {len(theirs.frames)} of {len(frames)}")
    if changes:
        yield f"{'; '.join(changes)}. Nothing raises, but FFmpeg says {complaints}"


def report(seed):
    """Nothing if all is right."""
    original = original_of(seed // SEEDS_PER_FILE)
    data, harm = damage(random.Random(seed), original.data)
    path = Path(f"damaged-{seed}.{original.suffix}")
    path.write_bytes(data)
    ours = survey(path)
    found = [*silent_changes(ours, original, path)]
    found += inconsistencies(path, ours, requests=12, batches=6, thread_counts=(1, 2, 5, 1))
    if survey(path) != ours:
        found.append("reading in order gives something else the second time")
    lines = [f"seed {seed}:", f"  {original.description}", f"  {harm}", *(f"  FAULT: {fault}" for fault in found)]
    return "\n".join(lines) if found else ""


def check(seeds):
    if reports := list(filter(None, map(report, seeds))):
        advice = "To make a file again: python tests/test_random_damage.py SEED"
        pytest.fail("\n".join([*reports, advice]), pytrace=False)


@pytest.mark.parametrize("turn", range(4), ids=KINDS.__getitem__)
def test_a_few(turn):
    check(range(turn * SEEDS_PER_FILE, turn * SEEDS_PER_FILE + 9))


@pytest.mark.slow
@pytest.mark.parametrize("turn", range(len(KINDS)), ids=KINDS.__getitem__)
def test_many(turn):
    check(range(turn * SEEDS_PER_FILE, (turn + 1) * SEEDS_PER_FILE))


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        print(report(int(argument)) or f"seed {argument} is right", flush=True)
