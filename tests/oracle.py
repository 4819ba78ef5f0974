"""What vidtensor must give, found without it: PyAV's sequential decode, and a pixel's definition in float64."""

import functools
import itertools
import os
import zlib
from typing import NamedTuple

import numpy as np
import torch
from recorded import recorded

import vidtensor as vt

# The weights of red and blue in luma, by FFmpeg's number for the matrix. All others are BT.601.
LUMA_WEIGHTS = {1: (0.2126, 0.0722), 4: (0.30, 0.11), 7: (0.212, 0.087), 9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}


class Picture(NamedTuple):
    planes: list  # of codes, each at its own size
    depth: int = 8
    is_rgb: bool = False
    full_range: bool = False
    matrix: int = 2
    display: tuple = (1, 0, 0, 1)
    seconds: float | None = None


def _picture(frame):
    name, components = frame.format.name, frame.format.components
    side = frame.side_data.get("DISPLAYMATRIX")
    display = tuple(np.round(np.frombuffer(side, np.int32)[[0, 1, 3, 4]] / 65536).astype(int)) if side else (1, 0, 0, 1)
    if frame.format.is_rgb or frame.format.has_palette:
        planes = list(frame.reformat(format="rgb24").to_ndarray().transpose(2, 0, 1))
        return Picture(planes, 8, True, True, display=display, seconds=frame.time)
    depth = components[0].bits
    assert name.startswith(("yuv", "gray")), name
    planes = [
        np.frombuffer(plane, "u2" if depth > 8 else "u1")
        .reshape(-1, plane.line_size // (1 + (depth > 8)))[: plane.height, : plane.width]
        .copy()
        for plane in frame.planes[:3]
    ]
    full_range = frame.color_range == 2 or (frame.color_range == 0 and name.startswith(("gray", "yuvj")))
    return Picture(planes, depth, False, full_range, frame.colorspace, display, frame.time)


@recorded
def sequential_decode(path, stream=None):
    import av  # which the GPU bundle does without

    with av.open(str(path), metadata_errors="ignore") as container:
        chosen = container.streams.video[0] if stream is None else container.streams[stream]
        chosen.thread_count = 1
        chosen.codec_context.flags |= av.codec.context.Flags.unaligned  # or a crop at the left is not applied
        for packet in container.demux(chosen):
            # An empty packet in mid-stream means "no change", but would drain the decoder.
            if packet.size or packet.dts is None:
                try:
                    yield from map(_picture, packet.decode())
                except av.InvalidDataError:
                    continue


def shown(plane, display):
    a, b, c, d = display
    return plane[::d, ::a] if a else plane.T[::b, ::c]


def resize(image, size, mode="bilinear"):
    tensor = torch.from_numpy(np.array(image, order="C"))[None]
    if mode == "nearest":
        return torch.nn.functional.interpolate(tensor.float(), size, mode="nearest-exact")[0].double().numpy()
    if size[1] == 1 and tensor.shape[-1] > 1:  # torch resizes a single column wrongly, so that comes last
        tensor = torch.nn.functional.interpolate(tensor, (size[0], tensor.shape[-1]), mode=mode, antialias=True)
    elif size[1] == 1:
        return resize(image.repeat(2, -1), size, mode)
    return torch.nn.functional.interpolate(tensor, size, mode=mode, antialias=True)[0].numpy()


def _luma(picture, codes):
    level = 2 ** (picture.depth - 8)
    return codes / (256 * level - 1) if picture.full_range else (codes - 16 * level) / (219 * level)


def model(picture, geometry=lambda image: image, color="rgb", first_size=None, clip=True):
    """[channels, height, width] from 0 to 1. `geometry` crops, resizes and flips such an image of codes."""
    height, width = picture.planes[0].shape
    planes = [
        plane.repeat(round(2 ** np.ceil(np.log2(height / len(plane)))), 0).repeat(
            round(2 ** np.ceil(np.log2(width / plane.shape[1]))), 1
        )
        for plane in picture.planes
    ]
    codes = np.stack([shown(plane[:height, :width], picture.display) for plane in planes]).astype(np.float64)
    if first_size and codes.shape[1:] != first_size:
        codes = resize(codes, first_size)
    codes = geometry(codes)
    if picture.is_rgb:
        rgb = _luma(picture, codes)
        luma = np.tensordot([0.299, 0.587, 0.114], rgb, 1)
    else:
        luma = _luma(picture, codes[0])
        level = 2 ** (picture.depth - 8)
        chroma = (codes[1:] - 128 * level) / (256 * level - 1 if picture.full_range else 224 * level)
        cb, cr = chroma if len(chroma) else (0, 0)
        kr, kb = LUMA_WEIGHTS.get(picture.matrix, (0.299, 0.114))
        red, blue = luma + 2 * (1 - kr) * cr, luma + 2 * (1 - kb) * cb
        rgb = np.stack([red, (luma - kr * red - kb * blue) / (1 - kr - kb), blue])
        if picture.matrix == 8:  # YCgCo
            rgb = np.stack([luma - cb + cr, luma + cb, luma - cb - cr])
    result = {"rgb": rgb, "bgr": rgb[::-1], "gray": luma[None]}[color]
    return np.clip(result, 0, 1) if clip else result


def _rgb_to_xyz(red, green, blue):
    """From the chromaticities of primaries, for D65 white."""
    columns = np.array([[x / y, 1, (1 - x - y) / y] for x, y in (red, green, blue, (0.3127, 0.3290))]).T
    return columns[:, :3] * np.linalg.solve(columns[:, :3], columns[:, 3])


TO_XYZ = {
    "bt709": _rgb_to_xyz((0.64, 0.33), (0.30, 0.60), (0.15, 0.06)),
    "bt2020": _rgb_to_xyz((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
    "smpte432": _rgb_to_xyz((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),
}
M1, M2, C1, C2, C3 = 0.1593017578125, 78.84375, 0.8359375, 18.8515625, 18.6875


def nits_of(pq):
    return 1e4 * (np.maximum(pq ** (1 / M2) - C1, 0) / (C2 - C3 * pq ** (1 / M2))) ** (1 / M1)


def tone_mapped(rgb, transfer, primaries="bt2020", peak=2000):
    """What docs/pixels.md states, on [3, height, width] from 0 to 1."""
    if transfer == "smpte2084":
        nits = np.minimum(nits_of(rgb), peak)
    else:
        a, peak = 0.17883277, 1000
        scene = np.where(rgb <= 0.5, rgb**2 / 3, (np.exp((rgb - 0.5 + a * np.log(4 * a)) / a) + 1 - 4 * a) / 12)
        nits = 1000 * np.tensordot(TO_XYZ[primaries][1], scene, 1) ** 0.2 * scene
    luminance = np.maximum(np.tensordot(TO_XYZ[primaries][1], nits, 1), 1e-9)
    rho_hdr, rho_sdr = (1 + 32 * (white / 1e4) ** (1 / 2.4) for white in (peak, 100))
    even = np.log1p((rho_hdr - 1) * (luminance / peak) ** (1 / 2.4)) / np.log(rho_hdr)
    bent = np.select(
        [even <= 0.7399, even < 0.9909], [1.077 * even, np.polyval([-1.151, 2.7811, -0.6302], even)], (even + 1) / 2
    )
    signal = (rho_sdr**bent - 1) / (rho_sdr - 1)
    light = nits / luminance * np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    light = np.tensordot(np.linalg.solve(TO_XYZ["bt709"], TO_XYZ[primaries]), light, 1).clip(0, 1)
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def levels_apart(got, expected):
    """The largest difference, in 8-bit levels, between a result that spans its dtype and a model."""
    assert got.shape == expected.shape
    top = np.iinfo(got.dtype).max if got.dtype.kind == "u" else 1
    return np.abs(got.astype(np.float64) / top - expected).max() * 255


@functools.lru_cache(maxsize=16)
def _pictures(path, modified):
    return list(sequential_decode(path))


def clip_model(path, indices, geometry=lambda image: image):
    """[frames, channels, height, width]"""
    pictures = _pictures(path, os.stat(path).st_mtime_ns)
    size = shown(pictures[0].planes[0], pictures[0].display).shape
    return np.stack([model(pictures[i], geometry, first_size=size) for i in np.asarray(indices)])


def following(geometry, size):
    """The crop, resize and flip that a reported 2x3 map describes, as a `geometry` for `model`."""
    (x_slope, _, x_offset), (_, y_slope, y_offset) = np.asarray(geometry)
    left, right = sorted(round((x - x_offset) / x_slope) for x in (0, size[1]))
    top, bottom = (round((y - y_offset) / y_slope) for y in (0, size[0]))
    return lambda image: resize(image[:, top:bottom, left:right], size)[..., :: int(np.sign(x_slope))]


def checksum(frame):
    return zlib.crc32(np.ascontiguousarray(frame))


def check_frames(path, pictures, **options):
    """Reads sequentially, holding each frame's encoded values against its picture. Returns their checksums."""
    decoder = vt.VideoDecoder(path, layout="NHWC", tone_map=False, **options)
    size = decoder.metadata.height, decoder.metadata.width
    # Every pixel of large frames would take minutes: all but the first get a grid that moves from frame to frame.
    large, checksums = size[0] * size[1] > 100_000, []
    # On x86, FFmpeg's versions round MPEG-4's half-pixel averages of black differently, and PyAV brings its own.
    tolerance = 3 if decoder.metadata.codec == "mpeg4" else 0.6
    for index, (frame, picture) in enumerate(itertools.zip_longest(decoder, pictures)):
        assert frame is not None and picture is not None, (
            f"len() is {len(decoder)}, but frame {index} is on one side only"
        )
        checksums.append(checksum(frame))
        if large and index > 0:
            height, width = picture.planes[0].shape
            ys, xs = np.arange(index % 11, height, 11), np.arange(index % 13, width, 13)
            grid = [p[np.ix_(ys // round(height / len(p)), xs // round(width / p.shape[1]))] for p in picture.planes]
            a, b, c, d = picture.display
            stored = frame[::d, ::a] if a else frame[::b, ::c].swapaxes(0, 1)
            frame, expected = stored[np.ix_(ys, xs)], model(picture._replace(planes=grid, display=(1, 0, 0, 1)))
        else:
            expected = model(picture, first_size=size)
        assert levels_apart(frame.transpose(2, 0, 1), expected) <= tolerance, f"frame {index}"
    return checksums


def random_request(rng, count, last):
    """Requests of the kinds that readers make: scattered, a clip, the next frame, the same again, a step back."""
    start = [rng.integers(count), last + 1, last, last + rng.integers(-6, 12), count - 2, 0][
        rng.choice(6, p=[0.3, 0.3, 0.1, 0.2, 0.05, 0.05])
    ]
    match rng.integers(4):
        case 0:
            return rng.integers(count, size=rng.integers(1, 5))
        case 1:
            return np.clip(start + np.arange(rng.integers(2, 7)) * rng.integers(1, 5), 0, count - 1)
    return np.clip([start], 0, count - 1)


def check_histories(path, checksums, requests, thread_counts=(1, 2, 5), **options):
    for threads in thread_counts:
        rng, last = np.random.default_rng([threads, len(checksums)]), 0
        decoder = vt.VideoDecoder(path, layout="NHWC", tone_map=False, threads=threads, **options)
        for _ in range(requests):
            indices = random_request(rng, len(decoder), last)
            got = [checksum(frame) for frame in decoder.get_frames_at(indices).data]
            assert got == [checksums[i] for i in indices], f"frames {indices} after {last}, with {threads} threads"
            last = indices.max()


def check_times(decoder):
    times = decoder.index.pts_seconds
    assert (np.diff(times) > 0).all()
    assert (decoder.index.duration_seconds > 0).all()
    assert np.allclose(times[:-1] + decoder.index.duration_seconds[:-1], times[1:], rtol=0, atol=1e-9)
    some = np.r_[0 : min(len(times), 60)]
    tiny = [vt.Crop(0, 0, 1, 1)]
    assert (decoder.get_frames_played_at(times[some], transforms=tiny).indices == some).all()
    assert decoder.get_frames_nearest(times[:1], 0, transforms=tiny).indices == [0]


def check_video(path, stream=None, pictures=None):
    """All that is promised of a small, intact file."""
    checksums = check_frames(path, sequential_decode(path, stream) if pictures is None else pictures)
    check_histories(path, checksums, 40)
    decoder = vt.VideoDecoder(path, layout="NHWC", tone_map=False)
    check_times(decoder)
    assert [checksum(decoder[i]) for i in reversed(range(len(decoder)))] == checksums[::-1]
    check_histories(path, checksums, 5, [1], index=vt.VideoIndex.from_bytes(decoder.index.to_bytes()))
    return decoder
