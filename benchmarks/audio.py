"""Sound against torchcodec's AudioDecoder: whole files, a range of a long one, and clips with their sound."""

import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from clips import Clips
from scaling import TRAIN
from timing import Finding, time_pair
from torchcodec import decoders
from torchvision.transforms import v2

import vidtensor as vt
from vidtensor.bench._job import MEAN, STD

SPEECH = {"sample_rate": 16000, "num_channels": 1}
FILES = {
    "aac.m4a": "",
    "mp3.mp3": "",
    "opus.webm": "",
    "vorbis.ogg": "",
    "flac.flac": "",
    "pcm.wav": "",
    "aac.ts": "-c:a aac",
}
SOUND_SECONDS, READS, FRAMES, STEP = 10, 10, 16, 4


def _made(path: Path, *arguments: object) -> Path:
    subprocess.run(["ffmpeg", "-v", "error", *" ".join(map(str, arguments)).split(), path], check=True)
    return path


def _whole(kind: type, path: Path) -> None:
    for _ in range(READS):
        assert kind(path, **SPEECH).get_all_samples().data.shape[1] >= 0.9 * SOUND_SECONDS * SPEECH["sample_rate"]


def _ranges(decoder: vt.AudioDecoder) -> None:
    """The reads go backwards, so that each needs a seek."""
    for start in decoder.metadata.duration_seconds / 2 + np.linspace(2, -2, READS):
        decoder.get_samples_played_in_range(start, start + 2)


def _our_clips(path: Path, starts: list[int]) -> None:
    for start in starts:
        with vt.VideoDecoder(path, audio=vt.Audio(), **TRAIN) as decoder:
            decoder.get_frames_in_range(start, start + FRAMES * STEP, STEP)


def _their_clips(path: Path, starts: list[int]) -> None:
    transform = v2.Compose(
        [v2.Resize((224, 224)), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, True)]
    )
    for start in starts:
        decoder = decoders.VideoDecoder(path, num_ffmpeg_threads=1, seek_mode="approximate")
        clip = decoder.get_frames_in_range(start, start + FRAMES * STEP, STEP)
        transform(clip.data)
        span = float(clip.pts_seconds[0]), float(clip.pts_seconds[-1] + clip.duration_seconds[-1])
        decoders.AudioDecoder(path, **SPEECH).get_samples_played_in_range(*span)


def measure(clips: Clips, rounds: int) -> Iterator[Finding]:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as name:
        folder, noise = Path(name), f"-f lavfi -i anoisesrc=color=pink:r=48000:d={SOUND_SECONDS}:seed="
        sound = _made(folder / "sound.wav", noise + "0", noise + "1", "-filter_complex amerge")
        for file, options in FILES.items():
            short = _made(folder / file, "-i", sound, options)
            calls = (partial(_whole, kind, short) for kind in (decoders.AudioDecoder, vt.AudioDecoder))
            yield time_pair(
                f"{READS} whole files to 16 kHz mono, torchcodec / vidtensor: {file}", *calls, "at least 1", rounds
            )
        for file in ("aac.m4a", "mp3.mp3", "opus.webm", "aac.ts"):
            hour = _made(
                folder / f"hour-{file}", "-stream_loop", 3600 // SOUND_SECONDS - 1, "-i", folder / file, "-c copy"
            )
            calls = (partial(_ranges, vt.AudioDecoder(path, **SPEECH)) for path in (hour, folder / file))
            yield time_pair(f"{READS} ranges of 2 s, an hour / 10 s: {file}", *calls, "at most 2", rounds)
            calls = (partial(vt.AudioDecoder, path) for path in (hour, folder / file))
            yield time_pair(f"opening, an hour / 10 s: {file}", *calls, "-", rounds)
        for file in ("cups_256.mp4", "cups_720p.mp4", "tears_hevc.mp4"):
            path = _made(
                folder / file, "-i", clips[file], "-i", folder / "hour-aac.m4a", "-map 0:v:0 -map 1:a -c copy -shortest"
            )
            starts = np.linspace(0, len(vt.VideoDecoder(path)) - FRAMES * STEP, 4).astype(int).tolist()
            calls = (partial(read, path, starts) for read in (_their_clips, _our_clips))
            yield time_pair(f"4 clips with sound, torchcodec / vidtensor: {file}", *calls, "at least 2", rounds)
