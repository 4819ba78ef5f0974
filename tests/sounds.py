"""Files with sound, and what the ffmpeg program decodes from them."""

import json
import subprocess

import numpy as np
from videos import X264, encode, ffmpeg

# Each channel has a sweep and noise of its own, so that no sample, channel or offset can pass for another.
MUSIC = "0.3*sin(2*PI*(200+{pitch}*t)*t)+0.02*(random({pitch})-0.5)"
BEEP_SECONDS = 0.1


def music(name, options="", seconds=4, rate=44100, channels=2, with_video=False):
    expressions = "|".join(MUSIC.format(pitch=60 + 35 * channel) for channel in range(channels))
    video = f"-f lavfi -i testsrc2=s=64x48:r=25:d={seconds}" if with_video else ""
    return encode(name, options, f"{video} -f lavfi -i 'aevalsrc={expressions}:s={rate}:d={seconds}'")


def flashes(name, options, seconds=4, rate=48000, sound_from=0, video_from=0):
    """The picture is white, and a tone sounds, from each whole second and a half."""
    video = f"color=black:s=32x32:r=20:d={seconds},geq=lum='if(between(mod(T,1),0.499,0.599),235,16)':cb=128:cr=128"
    tone = f"aevalsrc='0.5*cos(2*PI*1000*t)*between(mod(t,1),0.5,{0.5 + BEEP_SECONDS})':s={rate}:d={seconds}"
    sources = f'-f lavfi -i "{video},trim=start={video_from}" -f lavfi -i "{tone},atrim=start={sound_from}" -copyts'
    return encode(name, f"-vsync passthrough {options if '-c:v' in options else f'{X264} {options}'}", sources)


def by_ffmpeg(path, channels, options="", stream="a:0"):
    data = ffmpeg(f"-i {path} -map 0:{stream} {options} -f f32le -", library=True)
    return np.frombuffer(data, np.float32).reshape(-1, channels).T


def onset(samples, rate):
    """The seconds until a beep begins."""
    is_loud = np.abs(np.asarray(samples)[0]) > 0.25
    assert is_loud.any()
    return is_loud.argmax() / rate


def with_gaps(path, samples, rate):
    """The ffmpeg program joins all frames. This puts silence before each one that is late, along with the next."""
    command = [
        "ffprobe",
        "-v",
        "error",
        "-select_streams",
        "a:0",
        "-show_entries",
        "frame=pts_time,nb_samples",
        "-of",
        "json",
        path,
    ]
    frames = json.loads(subprocess.check_output(command))["frames"]
    starts = np.cumsum([0] + [frame["nb_samples"] for frame in frames[:-1]])
    lateness = np.array([float(frame["pts_time"]) - float(frames[0]["pts_time"]) for frame in frames]) * rate - starts
    silence = []
    for start, late in zip(starts[:-1], np.minimum(lateness[:-1], lateness[1:]), strict=True):
        silence += [start] * round(late - len(silence)) * int(late - len(silence) > 0.008 * rate)
    return np.insert(samples, silence, 0, axis=1)
