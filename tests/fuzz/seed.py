"""Writes a fuzzer's first inputs from the project's own clips. Usage: seed.py read|index FOLDER"""

import subprocess
import sys
from pathlib import Path

import vidtensor as vt

target, corpus = sys.argv[1], Path(sys.argv[2])
corpus.mkdir(parents=True, exist_ok=True)
for clip in sorted((Path(__file__).parents[1] / "clips").glob("*/*")):
    # A few frames of each mutate much faster than the whole.
    short = corpus / f"short-{clip.name}"
    subprocess.run(["ffmpeg", "-nostdin", "-v", "quiet", "-y", "-i", clip, "-c", "copy", "-frames:v", "6", short])
    (corpus / clip.name).write_bytes(clip.read_bytes())
    for path in (short, corpus / clip.name) if target == "index" else ():
        try:
            index = vt.VideoDecoder(path).index.to_bytes()
            path.write_bytes(len(index).to_bytes(4, "little") + index + path.read_bytes())
        except (vt.OpenError, FileNotFoundError):
            path.unlink(missing_ok=True)
