"""The benchmark's videos: real footage from a folder or synthetic clips, and variations made from either."""

import hashlib
import struct
import subprocess
from pathlib import Path

X264 = "-c:v libx264 -pix_fmt yuv420p"

# Each has the size, the number of frames and the codec of the real clip with its name.
SYNTHETIC = {
    "nasa_13013.mp4": ("480x270", 390, X264),
    "cups_256.mp4": ("340x256", 300, X264),
    "cups_384_1100.mp4": ("384x384", 1100, X264),
    "cups_720p.mp4": ("1280x720", 300, X264),
    "bunny_1080p.mp4": ("1920x1080", 600, f"{X264} -preset fast -crf 30"),
    "tears_hevc.mp4": ("1920x800", 335, "-c:v libx265 -preset ultrafast -crf 32 -x265-params log-level=none"),
    "cups_av1_g2.mp4": ("640x480", 150, "-c:v libaom-av1 -usage realtime -cpu-used 8 -g 2 -crf 30"),
}

# Each names the clip that it is made from, and ffmpeg's options for the input and for the output.
VARIATIONS = {
    "444.mp4": ("cups_720p.mp4", "", "-c:v libx264 -pix_fmt yuv444p"),
    "10bit.mp4": ("cups_720p.mp4", "", "-c:v libx264 -pix_fmt yuv420p10le"),
    "pq.mp4": ("cups_720p.mp4", "", "-c:v libx264 -pix_fmt yuv420p10le -color_trc smpte2084 -color_primaries bt2020"),
    "20mbps.mp4": ("bunny_1080p.mp4", "", f"-frames:v 240 -vf noise=alls=6:allf=t {X264} -preset faster -b:v 20M"),
    "rotated.mp4": ("cups_720p.mp4", "", "-c copy"),
    "2min.mp4": ("cups_256.mp4", "-stream_loop 11", "-c copy"),
    "20min.mp4": ("cups_256.mp4", "-stream_loop 119", "-c copy"),
    "small.mp4": ("cups_256.mp4", "", f"{X264} -vf scale=170:128 -g 30"),
    "vp9.mp4": ("cups_256.mp4", "", "-c:v libvpx-vp9 -cpu-used 4 -g 120 -b:v 400k"),
    "20min_vp9.mp4": ("vp9.mp4", "-stream_loop 119", "-c copy"),
    "20min_fragmented.mp4": ("20min.mp4", "", "-c copy -movflags +frag_keyframe+empty_moov"),
}
LONG_CONTAINERS = ("mp4", "mkv", "ts", "avi")
VARIATIONS |= {
    f"small_{minutes}min.{container}": ("small.mp4", f"-stream_loop {6 * minutes - 1}", "-c copy")
    for minutes in (1, 100)
    for container in LONG_CONTAINERS
}


def _rotate_90(path: Path) -> None:
    """Rewrites the track's display matrix, which FFmpeg's versions set by different options."""
    data = bytearray(path.read_bytes())
    matrix = data.rindex(b"tkhd") + 44
    data[matrix : matrix + 20] = struct.pack(">5i", 0, 1 << 16, 0, -1 << 16, 0)
    path.write_bytes(data)


class Clips:
    """Gives the path of a clip by its name, and makes the clip under build/ if it is not real footage."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder / "bench" if folder and (folder / "bench").is_dir() else folder
        name = hashlib.sha256(bytes(self._folder.resolve())).hexdigest()[:8] if self._folder else "synthetic"
        self._made = Path(__file__).parents[1] / "build" / "clips" / name

    def __getitem__(self, name: str) -> Path:
        if self._folder and name in SYNTHETIC:
            return self._folder / name
        path = self._made / name
        if path.exists():
            return path
        if name in SYNTHETIC:
            size, frames, encoding = SYNTHETIC[name]
            arguments = ["-f", "lavfi", "-i", f"testsrc2=s={size}:r=30", "-frames:v", str(frames), *encoding.split()]
        else:
            original, before, after = VARIATIONS[name]
            arguments = [*before.split(), "-i", str(self[original]), "-an", *after.split()]
        print(f"making {name}", flush=True)
        self._made.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".partial{path.suffix}")
        subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-y", *arguments, partial], check=True)
        if name == "rotated.mp4":
            _rotate_90(partial)
        return partial.rename(path)
