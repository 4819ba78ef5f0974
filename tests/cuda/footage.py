"""Videos large enough for NVDEC, made with the ffmpeg program. `python footage.py FOLDER` makes them for the bundle."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

X264 = "-c:v libx264 -preset veryfast -g 12 -sc_threshold 0"
X265 = "-c:v libx265 -preset ultrafast -x265-params log-level=none:pools=none:frame-threads=1:keyint=12"
VP9 = "-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -lag-in-frames 0 -g 12"
BT709 = "-colorspace bt709 -color_range pc"

# The noise makes every frame, and every slice, unlike the others. 150 rows are not whole blocks in any codec.
TAKEN = {
    "h264.mp4": X264,
    "h264_open_gop.mkv": f"{X264} -x264-params open-gop=1:b-adapt=0 {BT709}",
    "h264.ts": f"{X264} -slices 3",
    "hevc.mp4": X265,
    "hevc_10bit.mp4": f"{X265} -pix_fmt yuv420p10le {BT709}",
    "hevc_444_12bit.mp4": f"{X265} -pix_fmt yuv444p12le {BT709}",
    "vp9.webm": VP9,
    "av1.mkv": "-c:v libaom-av1 -usage realtime -cpu-used 8 -lag-in-frames 0 -g 12",
}
REFUSED = {
    "h264_444.mp4": (f"{X264} -pix_fmt yuv444p", "does not take h264 yuv444p"),
    "h264_grey.mp4": (f"{X264} -pix_fmt gray", r"grey \(4:0:0\)"),
    "h264_lossless.mp4": (f"{X264} -qp 0", "lossless"),
    "h264_lossless_intra.mp4": (f"{X264} -qp 0 -g 1", "lossless"),
    "hevc_small.mp4": (f"{X265} -s 96x64", "does not take hevc yuv420p of 96x64"),
    "vp9_odd.webm": (f"{VP9} -s 191x149", "odd size"),
    "h264_cropped.mp4": (f"{X264} -x264-params crop-rect=0,4,0,0", "cropped at the left or top"),
    "av1_resized.mkv": ("-s 384x320 -c:v libsvtav1 -preset 12 -svtav1-params resize-mode=1:resize-denom=16", "smaller"),
    "vp9_resized.webm": (None, "VP9 that changes size"),
    "mpeg4.avi": ("-c:v mpeg4", "this is mpeg4"),
}
# Each has other parameter sets than the rest, as ordinary files of one size do. The first needs the most surfaces.
ALIKE = {
    "h264_refs.mp4": f"{X264} -refs 5",
    "h264_25fps.mp4": f"{X264} -vf hflip -r 25",
    "h264_crf.mp4": f"{X264} -vf vflip -crf 30",
    "h264_main.mkv": f"{X264} -vf negate -profile:v main -level 4",
    "h264_baseline.mp4": f"{X264} -vf hflip,vflip -profile:v baseline",
    "h264_matrices.mov": f"{X264} -vf hflip,negate -x264-params cqm=jvt:bframes=1",
}


def make(name, folder):
    options = {**TAKEN, **ALIKE}.get(name) or REFUSED[name][0]
    if options is None:  # the ffmpeg program cannot make libvpx change size between keyframes, so this one is kept
        return Path(shutil.copy(Path(__file__).with_name(name), folder))
    source = "-f lavfi -i testsrc2=s=192x150:r=30:d=1.6,noise=alls=12:allf=t"
    environment = {key: value for key, value in os.environ.items() if key != "LD_PRELOAD"}
    command = ["ffmpeg", "-v", "error", "-y", *source.split(), "-threads", "1", *options.split(), folder / name]
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, env=environment)
    return folder / name


def footage(name):
    bundled = Path(__file__).parents[2] / "footage" / name
    return bundled if bundled.exists() else make(name, Path.cwd())


if __name__ == "__main__":
    for name in [*TAKEN, *REFUSED, *ALIKE]:
        make(name, Path(sys.argv[1]))
