"""Reads a whole video with vidtensor, and finds where another way of reading it gives something else."""

import itertools
from typing import NamedTuple

import numpy as np
import oracle
from program_oracle import fingerprint

import vidtensor as vt


class Survey(NamedTuple):
    """What reading in order on one thread gives. A frame that raises DecodeError is None."""

    frames: list  # fingerprints of the planes
    converted: list  # checksums of the RGB pixels
    seconds: list  # on the container's clock
    error: str | None  # the first one


def _raw(decoder, index):
    try:
        return fingerprint(decoder.get_raw_frame_at(index))
    except vt.DecodeError:
        return None


def _converted(decoder, indices):
    try:
        return [oracle.checksum(frame) for frame in decoder.get_frames_at(indices).data]
    except vt.DecodeError:
        return None


def survey(source):
    """A file that cannot be opened has no frames."""
    try:
        decoder = vt.VideoDecoder(source)
    except (vt.OpenError, vt.LimitError) as error:
        return Survey([], [], [], f"{type(error).__name__}: {error}")
    frames, converted, first_error = [], [], None
    for index in range(len(decoder)):
        try:
            frames.append(fingerprint(decoder.get_raw_frame_at(index)))
        except vt.DecodeError as error:
            frames.append(None)
            first_error = first_error or f"DecodeError: {error}"
    decoder = vt.VideoDecoder(source)
    for index in range(len(decoder)):
        [checksum] = _converted(decoder, [index]) or [None]
        converted.append(checksum)
    seconds = decoder.index.pts_seconds + decoder.metadata.container_start_seconds
    return Survey(frames, converted, seconds.tolist(), first_error)


def spans(indices):
    """[1, 2, 3, 7] as "1-3, 7"."""
    runs = itertools.groupby(enumerate(sorted(set(indices))), lambda pair: pair[1] - pair[0])
    runs = [[index for _, index in run] for _, run in runs]
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def _changes(decoder, indices, surveyed, raw=False):
    """Yields (what happened, index) for one request. It should raise if any of its frames did when surveyed."""
    expected = [(surveyed.frames if raw else surveyed.converted)[index] for index in indices]
    got = [_raw(decoder, index) for index in indices] if raw else _converted(decoder, indices)
    if got is None or None in got:
        yield from (("raise", index) for index in indices if None not in expected)
        return
    for index, one, other in zip(indices, got, expected, strict=True):
        if one != other:
            yield "no longer raise" if other is None else "are other pictures", index


def inconsistencies(source, surveyed, requests, batches, thread_counts):
    """Yields a sentence for each way of reading that does not give what was surveyed.

    At each thread count, a new decoder serves `requests` requests such as readers make, and then every readable frame
    in random order, in so many `batches`. The last decoder is given the saved index of the one before.
    """
    count = len(surveyed.frames)
    if [frame is None for frame in surveyed.frames] != [checksum is None for checksum in surveyed.converted]:
        yield "raw and converted reads raise for different frames"
        return
    readable, saved = [index for index, frame in enumerate(surveyed.frames) if frame], None
    for threads in thread_counts if count else ():
        index = vt.VideoIndex.from_bytes(saved) if saved and threads == thread_counts[-1] else None
        how = f"threads={threads}" + (" and a saved index" if index else "")
        decoder = vt.VideoDecoder(source, threads=threads, index=index)
        if len(decoder) != count:
            yield f"len() is {len(decoder)} instead of {count} with {how}"
            return
        rng, last, changes = np.random.default_rng([threads, count]), 0, []
        for _ in range(requests):
            indices = oracle.random_request(rng, count, last).tolist()
            changes += _changes(decoder, indices, surveyed, raw=len(indices) == 1 and rng.random() < 0.5)
            last = max(indices)
        for batch in np.array_split(rng.permutation(readable), min(batches, len(readable))) if readable else ():
            changes += _changes(decoder, batch.tolist(), surveyed)
        for kind in sorted({kind for kind, _ in changes}):
            which = spans(index for happened, index in changes if happened == kind)
            yield f"frames {which} {kind} when read at random with {how}"
        saved = decoder.index.to_bytes()
