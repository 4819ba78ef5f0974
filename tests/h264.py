"""Writes H.264 of kinds that x264 cannot. Every macroblock is raw samples, so the pictures are known exactly."""

import re

import numpy as np
from oracle import Picture

SIZE = 32


def _ue(value):
    bits = f"{value + 1:b}"
    return "0" * (len(bits) - 1) + bits


def _nal(reference, kind, bits):
    bits += "1" + "0" * (-(len(bits) + 1) % 8)
    payload = int(bits, 2).to_bytes(len(bits) // 8, "big")
    return b"\0\0\0\1" + bytes([reference << 5 | kind]) + re.sub(b"\0\0(?=[\0-\3])", b"\0\0\3", payload)


def parameter_sets(fields=False, declared_reordering=None):
    """Main profile, with 8 bits of frame number and of picture order."""
    sequence = f"{77:08b}{0:08b}{30:08b}" + _ue(0) + _ue(4) + _ue(0) + _ue(4) + _ue(4) + "0"
    sequence += _ue(SIZE // 16 - 1) + _ue(SIZE // (32 if fields else 16) - 1) + ("00" if fields else "1") + "10"
    if declared_reordering is None:
        sequence += "0"
    else:
        sequence += "1" + "0" * 8 + "11" + _ue(0) * 2 + _ue(10) * 2 + _ue(declared_reordering) + _ue(4)
    picture = _ue(0) * 2 + "00" + _ue(0) * 3 + "000" + _ue(0) * 3 + "000"
    return _nal(3, 7, sequence) + _nal(3, 8, picture)


def intra_slice(planes, frame_number, order, idr=None, field=None):
    """`idr` is the picture's IDR number. `field` is 0 or 1 in a stream of fields."""
    bits = _ue(0) + _ue(7) + _ue(0) + f"{frame_number:08b}" + ("" if field is None else f"1{field}")
    bits += ("" if idr is None else _ue(idr)) + f"{order:08b}" + ("0" if idr is None else "00") + _ue(0)
    planes = planes if field is None else [plane[field::2] for plane in planes]
    for y in range(len(planes[0]) // 16):
        for x in range(SIZE // 16):
            bits += _ue(25)
            bits += "0" * (-len(bits) % 8)
            for plane, side in zip(planes, (16, 8, 8), strict=True):
                bits += "".join(
                    f"{code:08b}" for code in plane[y * side : (y + 1) * side, x * side : (x + 1) * side].flat
                )
    return _nal(3, 1 if idr is None else 5, bits)


def noise(count):
    rng = np.random.default_rng(0)
    return [
        Picture([rng.integers(16, 236, (side, side)) for side in (SIZE, SIZE // 2, SIZE // 2)]) for _ in range(count)
    ]


def one_field_per_packet(pictures, interval=6):
    stream = b""
    for i, picture in enumerate(pictures):
        n = i % interval
        stream += parameter_sets(fields=True) if n == 0 else b""
        stream += intra_slice(picture.planes, n, 2 * n, i if n == 0 else None, 0)
        stream += intra_slice(picture.planes, n, 2 * n + 1, None, 1)
    return stream


def reordered(pictures, order, declared_reordering):
    """Access units in decoding order, with the number of the picture that each shows."""
    for first in range(0, len(pictures), len(order)):
        for n, shown in enumerate(order):
            head = parameter_sets(declared_reordering=declared_reordering) if n == 0 else b""
            yield (
                first + shown,
                head + intra_slice(pictures[first + shown].planes, n, 2 * shown, first if n == 0 else None),
            )
