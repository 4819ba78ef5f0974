"""From a seed to an edited file, with what is known of it from the way that it was made."""

import functools
import itertools
import random
from dataclasses import dataclass, field
from fractions import Fraction

import editors
import encoders

SEEDS_PER_ENCODING = 10  # Encoding costs the most, so consecutive seeds edit the same two streams.
# The encoders take turns. The two that have the most to go wrong come up most often.
ENCODER_TURNS = """
    x264 x265 mpeg2 vp9 mpeg4 libaom x264 x265 vp8 xvid x264 x265 svt mjpeg x264 x265 mpeg1 ffv1 x264 x265 mpeg2 theora
    x264 x265 vp9 flash x264 x265 wmv2
""".split()  # noqa: SIM905
TIMED_CONTAINERS = ("mp4", "fragmented.mp4", "mov", "mkv", "webm", "ts", "flv", "ivf")  # They store each frame's PTS.

_encoded = functools.lru_cache(maxsize=8)(editors.encoded)


@dataclass
class Video:
    """A file in the making."""

    encoding: encoders.Encoding
    container: str
    steps: list = field(default_factory=list)  # the recipe, in words
    stream: editors.Stream | None = None
    data: bytes = b""
    has_true_times: bool = True  # whether the file has the times of `stream`
    has_headers_throughout: bool = True  # whether every keyframe brings its parameter sets
    has_unlike_parts: bool = False  # which were encoded with other settings
    is_two_files: bool = False  # one after the other
    harmed_gops: set = field(default_factory=set)  # (part, gop) of those that lost data
    edit_list: list | None = None  # the packets that it shows
    container_crop: tuple | None = None  # (width, height, left, top)
    data_without_crop: bytes = b""


def _source(rng, video, encoding):
    """An encoded stream, which may have been cropped in its SPS and kept in another container."""
    repeats_headers = encoding.encoder in ("x264", "x265", "mpeg4") and encoding.footage_seed % 2 == 0
    video.has_headers_throughout &= repeats_headers
    video.steps.append(f"{encoding}{', with headers at each keyframe' * repeats_headers}")
    crop = None
    if encoding.encoder in ("x264", "x265") and encoding.width % 32 == 0 and rng.random() < 0.1:
        crop = tuple(rng.choice([0, 4, 8, 16]) for _ in range(4))
        video.steps.append(f"crop {crop} from the left, right, top and bottom in the SPS")
    stream = _encoded(encoding, repeats_headers, crop)
    if rng.random() < 0.3:
        container = rng.choice(encoders.containers_of(encoding.encoder))
        video.steps.append(f"remux through {container}")
        stream = editors.remux(stream, container)
    return stream


def _trim(rng, video, stream, chance, cuts_start=True):
    """It starts at a keyframe, as `ffmpeg -ss -c copy` does, or now and then anywhere, as a capture does."""
    if rng.random() >= chance:
        return stream
    count = len(stream.packets)
    starts = stream.keyframes() if rng.random() < 0.8 else range(count)
    start = rng.choice([start for start in starts if 0 < start < count - 12 and cuts_start] or [0])
    stop = rng.choice([count, rng.randrange(start + 8, count), *(key for key in stream.keyframes() if key > start + 8)])
    video.steps.append(f"keep packets {start} to {stop - 1}")
    return editors.trim(stream, start, stop)


def _retime(rng, video, stream):
    match rng.choice(["rate", "offset", "pauses"]):
        case "rate":
            rate = rng.choice([Fraction(10), Fraction(30000, 1001), Fraction(60)])
            video.steps.append(f"retime to {rate} fps")
            return stream._replace(time_base=1 / rate)
        case "offset":
            # The larger one makes the 33-bit clock of MPEG-TS wrap within the file.
            offset = rng.choice([50, int(2**33 / 90_000 / stream.time_base) - 20 if video.container == "ts" else 900])
            video.steps.append(f"delay by {offset} frames")
            return editors.retime(stream, lambda tick: tick + offset)
    pauses = {rng.randrange(1, len(stream.packets)): rng.choice([1, 2, 30]) for _ in range(3)}
    video.steps.append(f"pause before frames, by frames: {pauses}")
    return editors.retime(stream, lambda tick: tick + sum(length for at, length in pauses.items() if tick >= at))


def _write(rng, video, stream):
    video.stream = stream = _retime(rng, video, stream) if rng.random() < 0.25 else stream
    video.steps.append(f"write {video.container}")
    video.data = editors.write(stream, video.container)


def _second_part(rng, video):
    """Of the same stream as the first part, or of one with other settings."""
    encoding = video.encoding
    if rng.random() < 0.5:
        encoding = encoders.draw_encoding(encoding.encoder, encoding.footage_seed, like=encoding)
        video.has_unlike_parts = True
    return _trim(rng, video, _source(rng, video, encoding), 0.6)


# ---- The kinds of recipe. Each breaks a stream in at most one place after its start, so that a complaint of FFmpeg's
# about one place is not held against another. ----


def _copy(rng, video):
    _write(rng, video, _trim(rng, video, _source(rng, video, video.encoding), 0.7))


def _concat_demuxer(rng, video):
    first = _trim(rng, video, _source(rng, video, video.encoding), 0.5)
    second = _second_part(rng, video)
    container = rng.choice(encoders.containers_of(video.encoding.encoder))
    video.steps.append(f"write both as {container}, and join them with the concat demuxer")
    joined = editors.concat_demuxer(first, second, container)
    _write(rng, video, _trim(rng, video, joined, 0.2, cuts_start=False))


def _concatenated_bytes(rng, video):
    video.container = _container_among(rng, video, ("ts", "mpg", *editors.RAW_MUXERS))
    first = _trim(rng, video, _source(rng, video, video.encoding), 0.5)
    second = _second_part(rng, video)
    video.steps.append(f"write both as {video.container}, and concatenate the files")
    video.data = editors.write(first, video.container) + editors.write(second, video.container)
    video.stream, video.has_true_times = editors.appended(first, second), False
    video.is_two_files = True


def _decoding_times(rng, video):
    video.stream = stream = _source(rng, video, video.encoding)
    start = rng.choice([0, rng.choice(stream.keyframes())])
    video.steps.append(f"write {video.container} with decoding times as PTS from packet {start} on")
    video.data, video.has_true_times = editors.write(editors.without_pts(stream, start), video.container), False


def _edit_list(rng, video):
    video.container = _container_among(rng, video, ("mp4", "mov"))
    video.stream = stream = _source(rng, video, video.encoding)
    bounds = sorted(rng.sample(range(len(stream.packets) + 1), 2 * rng.choice([1, 2, 2, 3])))
    pairs = itertools.pairwise(bounds) if rng.random() < 0.25 else zip(bounds[::2], bounds[1::2], strict=True)
    edits = [(first, stop - first) for first, stop in pairs]
    if rng.random() < 0.15:
        rng.shuffle(edits)
    video.steps.append(f"write {video.container} with the edits (first frame, frames) {edits}")
    video.data = editors.with_edit_list(stream, video.container, edits)
    video.edit_list = [packet for first, count in edits for packet in stream.shown()[first : first + count]]


def _clean_aperture(rng, video):
    video.container = _container_among(rng, video, ("mp4", "mov"))
    _write(rng, video, _source(rng, video, video.encoding))
    width, height, _ = video.stream.packets[0].picture
    left, right, top, bottom = (rng.choice([0, 2, 8]) for _ in range(4))
    video.container_crop, video.data_without_crop = (width - left - right, height - top - bottom, left, top), video.data
    video.steps.append(f"crop to (width, height, left, top) {video.container_crop} with a clap box")
    video.data = editors.with_clean_aperture(video.data, (width, height), video.container_crop)


def _lost_packet(rng, video):
    stream = _trim(rng, video, _source(rng, video, video.encoding), 0.2)
    position = rng.choice([rng.randrange(1, len(stream.packets))] * 3 + stream.keyframes()[1:2])
    lost = stream.packets[position]
    video.steps.append(f"lose packet {position}{', a keyframe' * lost.is_key}")
    video.harmed_gops = {(lost.part, lost.gop)}
    _write(rng, video, editors.lose_packet(stream, position))


def _lost_ts_packet(rng, video):
    video.container = _container_among(rng, video, ("ts",))
    _write(rng, video, _source(rng, video, video.encoding))
    offset, position = rng.choice([row for row in editors.ts_video_packets(video.data) if row[1] > 0])
    video.steps.append(f"lose the 188 bytes at {offset}, which are of packet {position}")
    video.data = video.data[:offset] + video.data[offset + editors.TS_PACKET_BYTES :]
    # The demuxer cannot always tell whether the end of one packet is missing, or the start of the next.
    video.harmed_gops = {(packet.part, packet.gop) for packet in video.stream.packets[position - 1 : position + 1]}


def _container_among(rng, video, containers):
    if possible := [name for name in encoders.containers_of(video.encoding.encoder) if name in containers]:
        return rng.choice(possible)
    raise editors.Refused(f"{video.encoding.encoder} goes into none of {containers}")


RECIPE_WEIGHTS = {
    _copy: 5,
    _concat_demuxer: 4,
    _concatenated_bytes: 3,
    _decoding_times: 1,
    _edit_list: 4,
    _clean_aperture: 0.5,
    _lost_packet: 3,
    _lost_ts_packet: 2,
}


def make(seed):
    """If FFmpeg refuses a recipe, as a user would find, it draws another."""
    turn = seed // SEEDS_PER_ENCODING
    encoding = encoders.draw_encoding(ENCODER_TURNS[turn % len(ENCODER_TURNS)], turn)
    rng, refusals = random.Random(seed), []
    for recipe in rng.choices(list(RECIPE_WEIGHTS), list(RECIPE_WEIGHTS.values()), k=20):
        video = Video(encoding, rng.choice(encoders.containers_of(encoding.encoder)))
        try:
            recipe(rng, video)
        except editors.Refused as refusal:
            refusals.append(f"{video.steps[-1:]}: {refusal}")
            continue
        video.has_true_times &= video.container in TIMED_CONTAINERS
        return video
    raise AssertionError(f"seed {seed} makes no file: {refusals}")
