"""Editing the boxes of an MP4 whose moov comes last, so that no chunk offset moves."""

import struct


def box(kind, *parts):
    """An integer among the parts is a field of 32 bits."""
    body = b"".join(struct.pack(">I", part) if isinstance(part, int) else part for part in parts)
    return struct.pack(">I4s", len(body) + 8, kind.encode()) + body


def children(data):
    while data:
        size, kind = struct.unpack_from(">I4s", data)
        yield kind.decode("latin-1"), data[:size]
        data = data[size:]


def changed(data, path, change, nth=0):
    """Replaces the box at a path such as "moov/trak/edts" by `change(box)`, or by these bytes. `nth` picks the trak."""
    first, _, rest = path.partition("/")
    boxes = list(children(data))
    at = [at for at, (kind, _) in enumerate(boxes) if kind == first][nth if first == "trak" else 0]
    parts = [whole for _, whole in boxes]
    if rest:
        parts[at] = box(first, changed(parts[at][8:], rest, change, nth))
    else:
        parts[at] = change if isinstance(change, bytes) else change(parts[at])
    return b"".join(parts)
