"""The benchmark's videos: real footage from a folder or generated stand-ins, and variations made from either."""

import hashlib
import struct
import subprocess
from pathlib import Path

X264 = "-c:v libx264 -pix_fmt yuv420p"

# Size, frames and encoding, after the real clips of these names.
STAND_INS = {
    "nasa_13013.mp4": ("480x270", 390, X264),
    "cups_256.mp4": ("340x256", 300, X264),
    "cups_384_1100.mp4": ("384x384", 1100, X264),
    "cups_720p.mp4": ("1280x720", 300, X264),
    "bunny_1080p.mp4": ("1920x1080", 600, f"{X264} -preset fast -crf 30"),
    "tears_hevc.mp4": ("1920x800", 335, "-c:v libx265 -preset ultrafast -crf 32 -x265-params log-level=none"),
    "cups_av1_g2.mp4": ("640x480", 150, "-c:v libaom-av1 -usage realtime -cpu-used 8 -g 2 -crf 30"),
}

# The clip that each is made from, and the options before and after it.
VARIATIONS = {
    "444.mp4": ("cups_720p.mp4", "", "-c:v libx264 -pix_fmt yuv444p"),
    "10bit.mp4": ("cups_720p.mp4", "", "-c:v libx264 -pix_fmt yuv420p10le"),
    "pq.mp4": ("cups_720p.mp4", "", "-c:v libx264 -pix_fmt yuv420p10le -color_trc smpte2084 -color_primaries bt2020"),
    "20mbps.mp4": ("bunny_1080p.mp4", "", f"-frames:v 240 -vf noise=alls=6:allf=t {X264} -preset faster -b:v 20M"),
    "rotated.mp4": ("cups_720p.mp4", "", "-c copy"),
    "2min.mp4": ("cups_256.mp4", "-stream_loop 11", "-c copy"),
    "20min.mp4": ("cups_256.mp4", "-stream_loop 119", "-c copy"),
}


def _turn_a_quarter(path: Path) -> None:
    """Rewrites the track's display matrix, which FFmpeg's versions set by different options."""
    data = bytearray(path.read_bytes())
    matrix = data.rindex(b"tkhd") + 44
    data[matrix : matrix + 20] = struct.pack(">5i", 0, 1 << 16, 0, -1 << 16, 0)
    path.write_bytes(data)


class Clips:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder / "bench" if folder and (folder / "bench").is_dir() else folder
        name = hashlib.sha256(bytes(self._folder.resolve())).hexdigest()[:8] if self._folder else "stand-ins"
        self._made = Path(__file__).parents[1] / "build" / "clips" / name

    def __getitem__(self, name: str) -> Path:
        if self._folder and name in STAND_INS:
            return self._folder / name
        path = self._made / name
        if path.exists():
            return path
        if name in STAND_INS:
            size, frames, encoding = STAND_INS[name]
            arguments = ["-f", "lavfi", "-i", f"testsrc2=s={size}:r=30", "-frames:v", str(frames), *encoding.split()]
        else:
            original, before, after = VARIATIONS[name]
            arguments = [*before.split(), "-i", str(self[original]), "-an", *after.split()]
        print(f"making {name}", flush=True)
        self._made.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial.mp4")
        subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-y", *arguments, partial], check=True)
        if name == "rotated.mp4":
            _turn_a_quarter(partial)
        return partial.rename(path)
