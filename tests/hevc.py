"""HEVC streams with random reference structures, which no encoder at hand makes.

A picture is one coding tree block. CABAC decodes any bytes, so random slice data gives it random motion and residuals.
Names and section numbers are those of ITU-T H.265.
"""

import re
from dataclasses import dataclass, field

import numpy as np

TRAIL_R, RASL_R, IDR_N_LP, CRA_NUT, VPS_NUT, SPS_NUT, PPS_NUT, PREFIX_SEI_NUT = 1, 9, 20, 21, 32, 33, 34, 39
B_SLICE, I_SLICE = 0, 2
SIZE, DATA_BYTES, MAX_KEPT, MAX_REORDERING = 32, 402, 5, 3
MINI_GOPS = [(1,), (2, 1), (4, 2, 1, 3)]  # Each lists its steps in POC, in decoding order.


@dataclass(eq=False)
class Picture:
    frame: int  # Its place in display order
    poc: int
    nal_unit_type: int
    temporal_id: int = 0
    is_long_term: bool = False
    uses: list = field(default_factory=list, repr=False)
    keeps: list = field(default_factory=list, repr=False)  # These include those that it uses.
    data: bytes = field(default=b"", repr=False)


def u(value, width):
    return format(value, f"0{width}b")


def ue(value):
    return u(value + 1, 2 * (value + 1).bit_length() - 1)


def nal_unit(nal_unit_type, bits, temporal_id=0, slice_data=b""):
    bits += "1" + "0" * (-(len(bits) + 1) % 8)
    payload = int(bits, 2).to_bytes(len(bits) // 8) + slice_data
    header = bytes([nal_unit_type << 1, temporal_id + 1])
    return b"\0\0\0\1" + header + re.sub(b"\0\0(?=[\0-\3])", b"\0\0\3", payload)


def parameter_sets(lsb_bits, long_term):
    """The sets of a Main stream with two sub-layers, temporal motion vector prediction and no optional tools."""
    profile_tier_level = u(1, 8) + u(0x60000000, 32) + u(0x9 << 44, 48) + u(30, 8) + u(0, 16)
    sub_layer_ordering = "0" + ue(MAX_KEPT + MAX_REORDERING + 1) + ue(MAX_REORDERING) + ue(0)
    vps = u(3, 6) + u(0, 6) + u(1, 3) + "0" + u(0xFFFF, 16) + profile_tier_level + sub_layer_ordering
    vps += u(0, 6) + ue(0) + "00"
    sps = u(0, 4) + u(1, 3) + "0" + profile_tier_level + ue(0) + ue(1) + 2 * ue(SIZE) + "0" + 2 * ue(0)
    sps += ue(lsb_bits - 4) + sub_layer_ordering
    sps += ue(0) + ue(2) + ue(0) + ue(3) + 2 * ue(0) + "0000"  # block sizes, and no scaling lists, AMP, SAO or PCM
    sps += ue(0) + ("1" + ue(0) if long_term else "0") + "1000"  # Every slice header has its own reference sets.
    pps = 2 * ue(0) + u(0, 7) + 3 * ue(0) + "000" + 2 * ue(0) + u(0, 10) + ue(0) + "00"
    return nal_unit(VPS_NUT, vps) + nal_unit(SPS_NUT, sps) + nal_unit(PPS_NUT, pps)


def short_term_set(picture, kept):
    """st_ref_pic_set(), section 7.3.7."""
    before = sorted((other for other in kept if other.poc < picture.poc), key=lambda other: -other.poc)
    after = sorted((other for other in kept if other.poc > picture.poc), key=lambda other: other.poc)
    bits = ue(len(before)) + ue(len(after))
    for half in before, after:
        for nearer, other in zip([picture, *half], half, strict=False):
            bits += ue(abs(other.poc - nearer.poc) - 1) + u(other in picture.uses, 1)
    return bits


def long_term_set(picture, kept, lsb_bits):
    """The POCs' high bits are left out until the low bits have begun to repeat."""
    bits, cycles_so_far = ue(len(kept)), 0
    for other in sorted(kept, key=lambda other: -other.poc):
        cycles = (picture.poc >> lsb_bits) - (other.poc >> lsb_bits)
        bits += u(other.poc % 2**lsb_bits, lsb_bits) + u(other in picture.uses, 1)
        bits += "1" + ue(cycles - cycles_so_far) if picture.poc + max(MINI_GOPS[-1]) >= 2**lsb_bits else "0"
        cycles_so_far = cycles
    return bits


def slice_segment(rng, picture, kept, lsb_bits, long_term):
    """slice_segment_header(), section 7.3.6.1, and random data."""
    bits = "1" + "0" * (picture.nal_unit_type >= IDR_N_LP) + ue(0) + ue(B_SLICE if picture.uses else I_SLICE)
    if picture.nal_unit_type != IDR_N_LP:
        bits += u(picture.poc % 2**lsb_bits, lsb_bits) + "0"
        bits += short_term_set(picture, [other for other in kept if not other.is_long_term])
        if long_term:
            bits += long_term_set(picture, [other for other in kept if other.is_long_term], lsb_bits)
        bits += "1"  # slice_temporal_mvp_enabled_flag
    if picture.uses:
        bits += "1" + 2 * ue(len(picture.uses) - 1) + "01"  # All are active, and the collocated one is in list 0.
        bits += ue(0) * (len(picture.uses) > 1) + ue(0)  # collocated_ref_idx, five_minus_max_num_merge_cand
    bits += ue(0)  # slice_qp_delta
    data = bytes([rng.integers(255)]) + rng.bytes(DATA_BYTES - 2) + b"\x80"
    return nal_unit(picture.nal_unit_type, bits, picture.temporal_id, data)


def with_invalid_data(unit):
    """A slice segment whose header is intact, but whose data cannot start CABAC, by section 9.3.2.5."""
    return unit[:-DATA_BYTES] + b"\xff" * DATA_BYTES


def picture_types(rng, count):
    """Yields pictures without their references, in decoding order."""
    last_frame = idr_frame = 0
    yield Picture(0, 0, IDR_N_LP)
    while last_frame < count - 1:
        steps, draw = MINI_GOPS[rng.integers(min(len(MINI_GOPS), (count - 1 - last_frame).bit_length()))], rng.random()
        if draw < 0.03:
            last_frame = idr_frame = last_frame + 1
            yield Picture(last_frame, 0, IDR_N_LP)
            continue
        first_type, other_type = (CRA_NUT, RASL_R) if draw < 0.12 else (TRAIL_R, TRAIL_R)
        for nth, step in enumerate(steps):
            frame, temporal_id = last_frame + step, int(nth > 0 and rng.random() < 0.5)
            yield Picture(frame, frame - idr_frame, other_type if nth else first_type, temporal_id)
        last_frame += len(steps)


def random_pictures(seed, count, lsb_bits, long_term):
    """Pictures in decoding order. Each keeps some of those that the decoder holds, and uses one or two of them."""
    rng, pictures, held, irap = np.random.default_rng(seed), [], [], None
    for picture in picture_types(rng, count):
        if picture.nal_unit_type == IDR_N_LP:
            held = []
        elif picture.nal_unit_type != RASL_R:
            held = [other for other in held if other.frame >= irap.frame]
        while len(held) > MAX_KEPT:
            held.remove(rng.choice([other for other in held if other is not irap]))
        if picture.nal_unit_type >= IDR_N_LP:
            irap = picture
        else:
            picture.uses = list(rng.choice(held, min(len(held), rng.integers(1, 3)), replace=False))
        for other in held:
            other.is_long_term |= long_term and other.poc < picture.poc - 8 and rng.random() < 0.3
        picture.keeps = list(held)
        picture.data = slice_segment(rng, picture, held, lsb_bits, long_term)
        held.append(picture)
        pictures.append(picture)
    return pictures
