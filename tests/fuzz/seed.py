"""Writes a fuzzer's first inputs from the project's own clips. Usage: seed.py read|index FOLDER"""

import subprocess
import sys
from pathlib import Path

import vidtensor as vt

CLIPS = Path(__file__).parents[1] / "clips"
# A few small frames mutate much faster than a whole clip.
SHORT = "-c copy -frames:v 6"
SMALL = "-vf scale=32:32 -frames:v 14 -g 5"
ENCODINGS = "libx264.mp4 libx264.ts libx264.flv libx265.mkv "
ENCODINGS += "mpeg2video.vob mpeg4.avi libvpx-vp9.webm libtheora.ogv qtrle.mov mjpeg.mov"

target, corpus = sys.argv[1], Path(sys.argv[2])
corpus.mkdir(parents=True, exist_ok=True)
seeds = [(clip, SHORT, clip.name) for clip in sorted(CLIPS.glob("*/*"))]
seeds += [(CLIPS / "odd" / "base.mp4", f"{SMALL} -c:v {Path(name).stem}", name) for name in ENCODINGS.split()]
for clip, options, name in seeds:
    path = corpus / name
    if subprocess.run(["ffmpeg", "-nostdin", "-y", "-i", clip, *options.split(), path], capture_output=True).returncode:
        path.write_bytes(clip.read_bytes())  # too damaged to copy
    if target == "index":
        try:
            index = vt.VideoDecoder(path).index.to_bytes()
            path.write_bytes(len(index).to_bytes(4, "little") + index + path.read_bytes())
        except vt.OpenError:
            path.unlink()
