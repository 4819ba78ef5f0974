"""vidtensor against the floor and its peers. docs/performance.md gives the method."""

import argparse
import json
import math
import statistics
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import conversion
import epochs
import language_models
import lazy_rows
import mixing
import opening
import recipes
import scaling
import shuffling
import streaming
import training
from baselines import FLOOR, INTO_OUT
from clips import Clips
from timing import findings_table

import audio
from vidtensor.bench import PEERS, Results, Workload
from vidtensor.bench._job import Job
from vidtensor.bench._readers import PEER_READERS, VIDTENSOR
from vidtensor.bench._results import markdown_table
from vidtensor.bench._run import run

TRAIN = Workload("train", num_frames=16, step=4, size=(224, 224), dtype="float32", draws=2)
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
    "robot": ("cups_av1_g2.mp4", Workload("robot", sampling="indices", num_frames=2, dtype="float32", draws=16)),
}
HIGH_BITRATE = {"train 20 Mb/s": ("20mbps.mp4", replace(TRAIN, draws=1))}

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
    f"{base.name}, {change}": (file, replace(base, draws=1, **fields))
    for change, (file, fields) in CHANGES.items()
    for base in (TRAIN, DENSE, FULL)
    if base.size or not fields.keys() & {"size", "interpolation"}
}


PARTS = ["floor", "peers", "variants", "scaling", "opening", "training", "epochs", "shuffling", "conversion", "qwen"]
PARTS += ["recipes", "rows", "audio", "streaming"]


def floor_table(results: Results) -> str:
    rows = [["workload", "floor", "out= / floor"]]
    if allocating := VIDTENSOR.name in results.versions:
        rows[0] += ["allocating / floor", "peak memory / result"]
    for measurement in results.measurements:
        if measurement.problem:
            raise SystemExit(f"{measurement.reader} on {measurement.workload}: {measurement.problem}")
    for name in results.workloads:
        floor = results.get(name, FLOOR.name)
        time = f"{1000 * floor.median_seconds:.1f} ms ±{floor.spread:.0%}"
        row = [name, time, f"{results.ratio(name, INTO_OUT.name, FLOOR.name):.2f}"]
        if allocating:
            ours = results.get(name, VIDTENSOR.name)
            memory = f"{ours.peak_bytes / 1e6:.0f} / {ours.result_bytes / 1e6:.0f} MB" if ours.peak_bytes else "-"
            row += [f"{results.ratio(name, VIDTENSOR.name, FLOOR.name):.2f}", memory]
        rows.append(row)
    return markdown_table(rows)


def geometric_means(results: Results) -> str:
    lines = []
    for peer in list(results.versions)[1:]:
        ratios = [results.ratio(name, peer) for name in results.workloads if name in MAIN]
        if valid := [ratio for ratio in ratios if ratio]:
            lines.append(f"{peer} / vidtensor: {statistics.geometric_mean(valid):.2f}, geometric mean of {len(valid)}")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=Path, help="the folder of real footage (default: synthetic clips)")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--only", default="", help="only the workloads with this in their name")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="(default: all)")
    parser.add_argument("--threads", type=int, default=1, help="for every reader in the part 'peers' (default: 1)")
    parser.add_argument("--rounds", type=int, default=15, help="the peers get a third as many (default: 15)")
    parser.add_argument("--output", type=Path, default=Path("build/bench"), help="folder for the JSON and the charts")
    arguments = parser.parse_args()
    clips, output = Clips(arguments.clips), arguments.output
    output.mkdir(parents=True, exist_ok=True)
    peers = [peer for peer in PEER_READERS if peer.name in arguments.peers]
    runs = {
        "floor": (MAIN | HIGH_BITRATE, [VIDTENSOR, INTO_OUT, FLOOR], arguments.rounds, 1),
        "peers": (MAIN | HIGH_BITRATE, [VIDTENSOR, *peers], math.ceil(arguments.rounds / 3), arguments.threads),
        "variants": (VARIANTS, [INTO_OUT, FLOOR], arguments.rounds, 1),
    }
    for part, (workloads, readers, rounds, threads) in runs.items():
        chosen = {name: entry for name, entry in workloads.items() if arguments.only in name}
        if part not in arguments.parts or not chosen:
            continue
        jobs = [Job.plan(name, clips[file], workload, threads) for name, (file, workload) in chosen.items()]
        results = run(jobs, readers, rounds, show_progress=True)
        (output / f"{part}.json").write_text(results.to_json())
        if part == "peers":
            (output / "peers.svg").write_text(results.to_svg())
            print(results, geometric_means(results), sep="\n\n", end="\n\n", flush=True)
        else:
            print(floor_table(results), end="\n\n", flush=True)

    measures = {
        "scaling": scaling.measure,
        "opening": opening.measure,
        "training": training.measure,
        "qwen": language_models.measure,
        "recipes": partial(recipes.measure, only=arguments.only),
        "rows": lazy_rows.measure,
        "audio": audio.measure,
        "streaming": streaming.measure,
    }
    for part, findings_of in measures.items():
        if part in arguments.parts:
            findings = list(findings_of(clips, math.ceil(arguments.rounds / 2)))
            (output / f"{part}.json").write_text(json.dumps([asdict(finding) for finding in findings], indent=1))
            print(findings_table(findings), end="\n\n")
    if "epochs" in arguments.parts:
        measured = epochs.measure(clips, math.ceil(arguments.rounds / 3))
        (output / "epochs.json").write_text(json.dumps([asdict(epoch) for epoch in measured], indent=1))
        epochs.draw_chart(measured, output / "epochs.svg")
        print(markdown_table(epochs.table(measured)), end="\n\n")
    if "conversion" in arguments.parts:
        for measure in (
            conversion.measure_tensors,
            conversion.measure_layouts,
            partial(conversion.measure_pairs, clips),
        ):
            print(markdown_table(measure(arguments.rounds)), end="\n\n")
    if "shuffling" in arguments.parts:
        print(markdown_table(shuffling.measure(seeds=math.ceil(arguments.rounds / 3))), end="\n\n")
        print(markdown_table(mixing.measure(seeds=math.ceil(arguments.rounds / 5))))


if __name__ == "__main__":
    main()
