"""vidtensor against the floor and its peers. docs/performance.md gives the method."""

import argparse
import json
import statistics
from dataclasses import replace
from pathlib import Path

import scaling
from baselines import FLOOR, INTO_OUT
from clips import Clips

from vidtensor.bench import Results, Workload
from vidtensor.bench._contenders import PEERS, VIDTENSOR
from vidtensor.bench._job import Job
from vidtensor.bench._race import race
from vidtensor.bench._results import markdown_table

TRAIN = Workload("train", num_frames=16, step=4, size=(224, 224), dtype="float32")
DENSE = Workload("dense", sampling="first", num_frames=128, size=(224, 224), dtype="float32")
FULL = Workload("full size", sampling="first", num_frames=30, dtype="float32")

MAIN = {
    "one clip": ("nasa_13013.mp4", Workload("clip", num_frames=10, step=2)),
    "fifty clips": ("nasa_13013.mp4", Workload("clips", num_clips=50, num_frames=10, step=2, draws=1)),
    "train 256p": ("cups_256.mp4", TRAIN),
    "train 720p": ("cups_720p.mp4", TRAIN),
    "train HEVC": ("tears_hevc.mp4", TRAIN),
    "language model": ("bunny_1080p.mp4", replace(DENSE, sampling="uniform", num_frames=32, size=(252, 448))),
    "dense": ("cups_720p.mp4", DENSE),
    "full size": ("cups_720p.mp4", FULL),
    "robot": ("cups_av1_g2.mp4", Workload("robot", num_frames=2, dtype="float32", draws=16)),
}
HIGH_BITRATE = {"train 20 Mb/s": ("20mbps.mp4", replace(TRAIN, draws=2))}

# Each change is tried on a sparse request, and on those where conversion weighs most.
CHANGES = {
    "112x112": ("cups_720p.mp4", {"size": (112, 112)}),
    "384x384": ("cups_720p.mp4", {"size": (384, 384)}),
    "bicubic": ("cups_720p.mp4", {"interpolation": "bicubic"}),
    "4:4:4": ("444.mp4", {}),
    "10-bit": ("10bit.mp4", {}),
    "rotated": ("rotated.mp4", {}),
    "float16": ("cups_720p.mp4", {"dtype": "float16"}),
    "bfloat16": ("cups_720p.mp4", {"dtype": "bfloat16"}),
    "NHWC": ("cups_720p.mp4", {"layout": "NHWC"}),
}
VARIANTS = {
    f"{base.name}, {change}": (file, replace(base, draws=2, **fields))
    for change, (file, fields) in CHANGES.items()
    for base in (TRAIN, DENSE, FULL)
    if base.size or not fields.keys() & {"size", "interpolation"}
}


def floor_table(results: Results) -> str:
    rows = [["workload", "floor", "out= / floor", "allocating / floor", "peak memory / result"]]
    for name in results.workloads:
        floor, ours = results.get(name, "floor"), results.get(name, "vidtensor")
        ratios = [results.ratio(name, reader, "floor") for reader in ("vidtensor-out", "vidtensor")]
        if None in ratios:
            raise SystemExit(f"{name}: {floor.problem or ours.problem or results.get(name, 'vidtensor-out').problem}")
        memory = f"{ours.peak_bytes / 1e6:.0f} / {ours.result_bytes / 1e6:.0f} MB" if ours.peak_bytes else "-"
        rows.append(
            [name, f"{1000 * floor.median_seconds:.1f} ms ±{floor.spread:.0%}", *(f"{r:.2f}" for r in ratios), memory]
        )
    return markdown_table(rows)


def against_peers(results: Results) -> Results:
    own = FLOOR.name, INTO_OUT.name
    versions = {name: version for name, version in results.versions.items() if name not in own}
    return replace(results, measurements=[m for m in results.measurements if m.reader not in own], versions=versions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=Path, help="the folder of real footage (default: generated stand-ins)")
    parser.add_argument(
        "--parts", nargs="+", choices=["main", "variants", "scaling"], default=["main", "variants", "scaling"]
    )
    parser.add_argument("--only", default="", help="only the workloads with this in their name")
    parser.add_argument("--peers", nargs="*", choices=[peer.name for peer in PEERS], help="(default: all)")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--output", type=Path, default=Path("build/bench"), help="folder for the JSON and the chart")
    arguments = parser.parse_args()
    clips = Clips(arguments.clips)
    arguments.output.mkdir(parents=True, exist_ok=True)
    peers = [peer for peer in PEERS if arguments.peers is None or peer.name in arguments.peers]

    for part, workloads, others in (("main", MAIN | HIGH_BITRATE, peers), ("variants", VARIANTS, [])):
        chosen = [name for name in workloads if part in arguments.parts and arguments.only in name]
        if not chosen:
            continue
        jobs = [Job.plan(name, clips[workloads[name][0]], workloads[name][1], threads=1) for name in chosen]
        results = race(jobs, [VIDTENSOR, INTO_OUT, FLOOR, *others], arguments.rounds, show_progress=True)
        (arguments.output / f"{part}.json").write_text(results.to_json())
        print(f"\n{floor_table(results)}\n")
        if others:
            (arguments.output / "peers.svg").write_text(against_peers(results).to_svg())
            print(against_peers(results), end="\n\n")
        for peer in others:
            if ratios := [ratio for name in chosen if name in MAIN and (ratio := results.ratio(name, peer.name))]:
                print(
                    f"{peer.name} / vidtensor: {statistics.geometric_mean(ratios):.2f}, geometric mean of {len(ratios)}"
                )

    if "scaling" in arguments.parts:
        findings = scaling.measure(clips, arguments.rounds)
        (arguments.output / "scaling.json").write_text(json.dumps([f._asdict() for f in findings], indent=1))
        print(f"\n{markdown_table([['what', 'medians', 'ratio', 'target'], *(f.row() for f in findings)])}")


if __name__ == "__main__":
    main()
