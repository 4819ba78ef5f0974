"""Frames and sound, written to a video file."""

from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from typing import Any, Self, TypedDict, Unpack

from vidtensor import _core
from vidtensor._base import Layout, Pixels, checks
from vidtensor._pictures import as_array, is_instance
from vidtensor._writing import Destination, Encoder, SoundSettings, VideoSettings, Writable, frames_of_array, sound_rows
from vidtensor.audio import AudioSamples
from vidtensor.frames import Frame, FrameBatch
from vidtensor.raw import RawFrame, picture_of


class WriterOptions(TypedDict, total=False):
    """The keywords of `VideoWriter`, which `write_video` takes too."""

    codec: str | None
    pixel_format: str | None
    crf: float | None
    keyframe_interval: int | None
    format: str | None
    layout: Layout
    value_range: tuple[float, float] | None
    sample_rate: int | None
    threads: int
    options: Mapping[str, object] | None


def _calls(frames: Any, layout: Layout) -> Iterator[list[Any]]:
    """Yields the frames for each call of the core: those of a list together, and those of an iterator as they come."""
    if isinstance(frames, Frame | FrameBatch):
        yield frames_of_array(frames.data, frames.layout, frames.color)
    elif isinstance(frames, RawFrame):
        yield [picture_of(frames).moved(None).core_image]
    elif is_instance(frames, "PIL.Image", "Image"):
        yield frames_of_array(as_array(frames, "the image"), "NHWC")
    elif hasattr(frames, "__dlpack__") or hasattr(frames, "__array__"):
        yield frames_of_array(frames, layout)
    elif isinstance(frames, list | tuple):
        yield [frame for item in frames for call in _calls(item, layout) for frame in call]
    elif isinstance(frames, Iterable) and not isinstance(frames, str | bytes | bytearray | memoryview | Mapping):
        for item in frames:
            yield from _calls(item, layout)
    else:
        kinds = "arrays, tensors, PIL images, Frames, FrameBatches or RawFrames"
        raise TypeError(f"frames must be {kinds}, not {type(frames).__name__}")


class VideoWriter:
    """Writes a video, frame by frame. Use it in a `with` block, or call `close`.

    A path gets its name only when the file is whole. If the block raises, or the process is killed, or the disk is
    full, what was there before stays as it was. Threads may share a writer.

    Args:
        dest: A path, or a binary file object. One that cannot seek, such as a pipe, gets the video as it is made.
        fps: The frame rate. 29.97 and its like mean 30000/1001.
        codec: "h264", "vp9", "ffv1" (lossless) or "gif"; "hevc" or "av1" if FFmpeg has an encoder for them; or the
            name of one of FFmpeg's encoders. The default is H.264, and VP9 in WebM.
        pixel_format: How pixels are stored. The default is "yuv420p", and for FFV1 whatever keeps the frames exact.
        crf: The quality, where lower is better: 0 to 51 for H.264 and HEVC, and 0 to 63 for VP9 and AV1.
        keyframe_interval: The most frames from one keyframe to the next. The default is those of two seconds.
        format: "mp4", "mov", "mkv", "webm", "gif", "ts" or "avi". By default the name's suffix says which.
        layout: The axes of arrays and tensors: "NCHW", "NHWC" or "CNHW". A `Frame` or `FrameBatch` has its own.
        value_range: What floats span, from black to white. The default is (0, 1).
        sample_rate: The rate of the samples that `write_audio` will be given.
        threads: The encoder's threads, or 0 for every core allowed.
        options: FFmpeg's options of the encoder or the muxer, such as `{"preset": "slow"}`. They override the above.

    Raises:
        OSError: The file cannot be made.
        TypeError: An argument is of the wrong kind.
        ValueError: An argument has an invalid value, or the format cannot hold the codec.
    """

    def __init__(
        self,
        dest: Writable,
        fps: float | Fraction,
        *,
        codec: str | None = None,
        pixel_format: str | None = None,
        crf: float | None = None,
        keyframe_interval: int | None = None,
        format: str | None = None,
        layout: Layout = "NCHW",
        value_range: tuple[float, float] | None = None,
        sample_rate: int | None = None,
        threads: int = 0,
        options: Mapping[str, object] | None = None,
    ) -> None:
        self._layout = checks.choice("layout", layout, _core.LAYOUTS)
        video = VideoSettings(fps, codec, pixel_format, crf, keyframe_interval, value_range, threads, options)
        sounds = [] if sample_rate is None else [SoundSettings(sample_rate)]
        self._encoder, self._sample_rate = Encoder(Destination.of(dest), format, [video], sounds), sample_rate

    def write(self, frames: Pixels | Iterable[Pixels]) -> None:
        """Adds any number of frames. If an array or a list is refused, none of it is added, and the writer can go on.

        Args:
            frames: An array or tensor, on any device, of one grey frame (HW), one frame, frames, or clips of frames.
                It has 1, 3 (RGB) or 4 (RGBA) channels of uint8, uint16 or floats. It may also be a `Frame`, a
                `FrameBatch`, a `RawFrame`, a PIL image, or an iterable of any of these.

        Raises:
            OSError: The disk is full, or the reader of a pipe has gone.
            TypeError: A frame is of another kind.
            ValueError: A frame has another size than the first, or a size that the codec cannot have. Or it holds NaN,
                or floats that plainly have another range than `value_range`.
        """
        for call in _calls(frames, self._layout):
            self._encoder.add(call)

    def write_audio(self, samples: Pixels | AudioSamples) -> None:
        """Adds sound after the sound so far. It begins with the first frame, and may be written before or after it.

        Args:
            samples: `AudioSamples`, or an array or tensor of [channels, samples] or [samples]: floats from -1 to 1,
                or int16.

        Raises:
            OSError: The disk is full, or the reader of a pipe has gone.
            TypeError: The samples have another dtype.
            ValueError: The writer has no `sample_rate` or another one, or the number of channels has changed.
        """
        if isinstance(samples, AudioSamples):
            if self._sample_rate not in (None, samples.sample_rate):
                rates = f"{samples.sample_rate} Hz, but the writer's sample_rate is {self._sample_rate}"
                raise ValueError(f"these samples are at {rates}")
            samples = samples.data
        self._encoder.add_sound(sound_rows(samples))

    def close(self) -> None:
        """Finishes the file, and gives it its name. Closing again does nothing.

        Raises:
            OSError: The disk is full.
            ValueError: No frame was written, or an earlier write failed. There is then no new file.
        """
        self._encoder.finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        self._encoder.__exit__(kind, *exception)


def write_video(
    dest: Writable,
    frames: Pixels | Iterable[Pixels],
    fps: float | Fraction,
    *,
    audio: Pixels | AudioSamples | None = None,
    **writer_arguments: Unpack[WriterOptions],
) -> None:
    """Writes a whole video in one call.

    Args:
        dest: A path, or a binary file object.
        frames: Anything that `VideoWriter.write` takes.
        fps: The frame rate.
        audio: Anything that `VideoWriter.write_audio` takes. An array or a tensor needs `sample_rate`.
        **writer_arguments: The keywords of `VideoWriter`.

    Raises:
        OSError: The file cannot be written.
        TypeError: An argument is of the wrong kind.
        ValueError: An argument has an invalid value.
    """
    if isinstance(audio, AudioSamples) and writer_arguments.get("sample_rate") is None:
        writer_arguments["sample_rate"] = audio.sample_rate
    with VideoWriter(dest, fps, **writer_arguments) as writer:
        if audio is not None:
            writer.write_audio(audio)
        writer.write(frames)
