"""The `vidtensor` command."""

import argparse
import json
import math
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

import vidtensor as vt
from vidtensor import _core, bench, samplers
from vidtensor._base import printable
from vidtensor._cli.info import installation
from vidtensor._output import preview
from vidtensor._sources import name_of
from vidtensor.data import FrameCache, IndexStore
from vidtensor.data._cache.folder import FORMATS
from vidtensor.data._finding import find_videos
from vidtensor.errors import NoVideoStreamError

_FOR_FILES, _FOR_FOLDERS = ("peers", "rounds"), ("seconds", "seed")  # options of `bench`
_VIDEO_SUFFIXES, _MOST_FPS = (".mp4", ".webm", ".mkv", ".gif"), {".gif": 50}


def _print_facts(facts: Mapping[str, object], as_json: bool) -> None:
    width = max(map(len, facts)) + 1
    lines = (f"{name:{width}} {value}" for name, value in facts.items())
    print(json.dumps(facts, indent=2, default=str) if as_json else "\n".join(lines))


def _named(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names}


def _described(streams: Iterable[vt.StreamInfo], key: str, as_json: bool) -> dict[str, Any]:
    if as_json:
        return {key: [asdict(stream) for stream in streams]}
    known = {stream.index: asdict(stream).items() for stream in streams}
    return {
        f"stream {index}": ", ".join(
            f"{name}={value}" for name, value in facts if value is not None and name != "index"
        )
        for index, facts in known.items()
    }


def _facts_without_video(info: vt.MediaInfo, as_json: bool) -> dict[str, Any]:
    facts = {"has_video": info.has_video, "has_audio": info.has_audio, **asdict(info)}
    del facts["streams"]
    return facts | _described(info.streams, "streams", as_json)


def _probe(arguments: argparse.Namespace) -> None:
    try:
        with vt.VideoDecoder(arguments.file, stream_index=arguments.stream) as decoder:
            facts = decoder.metadata.to_dict()
            facts |= {"num_keyframes": len(decoder.index.keyframe_indices), "index_method": decoder.index.method}
        sounds = [stream for stream in vt.probe(arguments.file).streams if stream.kind == "audio"]
        facts |= _described(sounds, "audio_streams", arguments.json)
    except NoVideoStreamError:
        facts = _facts_without_video(vt.probe(arguments.file), arguments.json)
    _print_facts(facts, arguments.json)


def _size(text: str) -> vt.Resize:
    try:
        return vt.Resize([int(side) for side in text.split("x")])
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a shortest edge (224) nor HEIGHTxWIDTH") from None


def _sample(arguments: argparse.Namespace) -> None:
    path: Path = arguments.output
    is_video = path.suffix in _VIDEO_SUFFIXES
    if path.suffix not in (".npy", ".png") and not is_video:
        raise ValueError(f"the output must end in .npy, .png, {', '.join(_VIDEO_SUFFIXES)}, not {path.name!r}")
    resize = arguments.size or (vt.Resize(128) if path.suffix == ".png" else None)
    sampler = samplers.clips_at_random_indices if arguments.random else samplers.clips_at_regular_indices
    with vt.VideoDecoder(arguments.file, stream_index=arguments.stream, threads=0) as decoder:
        clip = {"num_frames_per_clip": arguments.frames, "num_indices_between_frames": arguments.step}
        options = _named(arguments, "dtype", "layout", "seed")
        if is_video:
            options["layout"] = "NHWC"
        clips = sampler(decoder, num_clips=arguments.clips, transforms=resize, **clip, **options)
    if path.suffix == ".npy":
        np.save(path, clips.data)
    elif is_video:
        fps = min(preview.playing_rate(clips.pts_seconds, clips.duration_seconds), _MOST_FPS.get(path.suffix, math.inf))
        vt.write_video(path, preview.encodable(clips.data), fps, layout="NHWC")
    else:
        path.write_bytes(preview.contact_sheet(clips.data, clips.layout, clips.color) or b"")
    starts = clips.indices[:, 0].tolist()
    print(printable(f"{path}: {clips.data.dtype} {clips.data.shape}, clips beginning at frames {starts}"))


def _bench(arguments: argparse.Namespace) -> None:
    given = {
        name: value
        for name, value in _named(arguments, "threads", *_FOR_FILES, *_FOR_FOLDERS).items()
        if value is not None
    }
    has_folder = any(map(os.path.isdir, arguments.files))
    for name in given.keys() & (_FOR_FILES if has_folder else _FOR_FOLDERS):
        raise ValueError(f"--{name} is only for {'files, and not for a folder' if has_folder else 'a folder'}")
    results = bench.compare_loaders(arguments.files, **given) if has_folder else bench.compare(arguments.files, **given)
    print(results)
    if arguments.json:
        arguments.json.write_text(results.to_json())


def _report_stored(store: FrameCache | IndexStore, count: int, where: Path) -> None:
    for message in store.bad_videos.values():
        print(f"skipped: {message}", file=sys.stderr)
    print(printable(f"{where}: {count - len(store.bad_videos)} of {count} videos"))


def _cache(arguments: argparse.Namespace) -> None:
    videos, size = find_videos(arguments.files), arguments.size.size if arguments.size else ...
    settings = _named(arguments, "format", "overwrite", "threads", "on_bad_video", "verify")
    _report_stored(FrameCache.build(videos, arguments.output, size=size, **settings), len(videos), arguments.output)


def _index(arguments: argparse.Namespace) -> None:
    videos = find_videos(arguments.files)
    store = IndexStore.build(videos, arguments.output, threads=arguments.threads, on_bad_video=arguments.on_bad_video)
    _report_stored(store, len(videos), arguments.output)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """It repeats the arguments that it does not expect, which may be file names or signed URLs."""
        super().error(printable(" ".join(map(name_of, message.split(" ")))))


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="vidtensor", description=vt.__doc__)
    parser.add_argument("--version", action="version", version=f"vidtensor {vt.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    video = _Parser(add_help=False)
    video.add_argument("file", metavar="FILE", help="a path or a URL")
    video.add_argument("--stream", type=int, help="the stream's index (default: the best video stream)")

    info = commands.add_parser("info", help="print what a bug report needs: versions, FFmpeg, SIMD level, CUDA")
    info.add_argument("--json", action="store_true", help="as JSON")
    info.set_defaults(run=lambda arguments: _print_facts(installation(), arguments.json))

    probe = commands.add_parser("probe", parents=[video], help="print a video's properties and its audio streams")
    probe.add_argument("--json", action="store_true", help="as JSON")
    probe.set_defaults(run=_probe)

    sample = commands.add_parser("sample", parents=[video], help="write clips as an array, a contact sheet or a video")
    sample.add_argument(
        "-o",
        "--output",
        type=Path,
        default="clips.png",
        help=".npy, .png, .mp4, .webm, .mkv or .gif (default: clips.png)",
    )
    sample.add_argument("--clips", type=int, default=4, help="number of clips (default: 4)")
    sample.add_argument("--frames", type=int, default=8, help="frames per clip (default: 8)")
    sample.add_argument("--step", type=int, default=2, help="indices between frames (default: 2)")
    sample.add_argument("--random", action="store_true", help="begin clips at random frames, not at regular ones")
    sample.add_argument("--seed", type=int, help="for --random")
    sample.add_argument("--size", type=_size, help="shortest edge, or HEIGHTxWIDTH (default: 128 for .png, else full)")
    sample.add_argument("--dtype", default="uint8", choices=["uint8", "uint16", "float32", "float16"])
    sample.add_argument("--layout", default="NCHW", choices=_core.LAYOUTS)
    sample.set_defaults(run=_sample)

    many = _Parser(add_help=False)
    many.add_argument("files", nargs="+", metavar="PATH", help="videos, or folders to search for them")
    many.add_argument("--threads", type=int, default=0, help="(default: every core)")
    many.add_argument("--on-bad-video", choices=["raise", "skip"], default="raise", help="(default: raise)")

    cache = commands.add_parser("cache", parents=[many], help="build a frame cache, or go on building it")
    cache.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER", help="the cache")
    cache.add_argument("--size", type=_size, help="shortest edge, or HEIGHTxWIDTH (default: the cache's, or full)")
    cache.add_argument("--format", choices=FORMATS, help="(default: the cache's, or jpeg)")
    cache.add_argument("--overwrite", action="store_true", help="replace the entries of a cache with other settings")
    cache.add_argument("--verify", action="store_true", help="read the entries that exist, and rebuild damaged ones")
    cache.set_defaults(run=_cache)

    index = commands.add_parser("index", parents=[many], help="save the indexes of a dataset")
    index.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="the index store")
    index.set_defaults(run=_index)

    compare = commands.add_parser("bench", help="compare readers on files, or loaders and caches on a folder")
    compare.add_argument("files", nargs="+", metavar="PATH", help="videos, or folders to draw a sample from")
    compare.add_argument("--threads", type=int, help="for each (default: 1 for files, every core for a folder)")
    compare.add_argument("--peers", nargs="*", choices=bench.PEERS, help="for files: the readers (default: all)")
    compare.add_argument("--rounds", type=int, help="for files: timed rounds of each reader (default: 5)")
    compare.add_argument("--seconds", type=float, help="for a folder: about how long to take (default: 60)")
    compare.add_argument("--seed", type=int, help="for a folder: it decides the sample (default: 0)")
    compare.add_argument("--json", type=Path, metavar="PATH", help="also write every measurement there")
    compare.set_defaults(run=_bench)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        arguments.run(arguments)
    except (vt.VidtensorError, OSError, ValueError, ImportError, MemoryError) as error:
        print(printable(f"vidtensor: {error}"), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
