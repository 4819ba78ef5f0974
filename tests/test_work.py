"""How much a request decodes, converts and reads, by the decoder's own counts."""

import av
import numpy as np
import pytest
from videos import BASE, X264, X265, encode, odd, packets_of

import vidtensor as vt
from vidtensor.samplers import clips_at_regular_indices


def references(path):
    """The times of the frames that FFmpeg still decodes when told to skip those that nothing refers to."""
    with av.open(str(path)) as container:
        container.streams.video[0].codec_context.skip_frame = "NONREF"
        return {frame.pts for frame in container.decode(video=0)}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "codec", [X264, f"{X265}:open-gop=0", "-c:v mpeg4 -g 12 -bf 2 -flags +cgop -sc_threshold 1000000000"]
)
def test_only_the_needed_packets_are_decoded(codec, threads):
    path = encode("video.mp4", codec)
    packets, referenced = packets_of(path), references(path)
    times = sorted(packet.pts for packet in packets)
    assert len(referenced) < 50
    for seed in range(20):
        indices = np.random.default_rng(seed).integers(60, size=1 + seed)
        wanted, needed, pending = {times[i] for i in indices}, 0, False
        for packet in reversed(packets):
            pending |= packet.pts in wanted
            needed += pending and packet.pts in wanted | referenced
            pending &= not packet.is_keyframe
        decoder = vt.VideoDecoder(path, threads=threads)
        before = decoder.stats.frames_decoded
        decoder.get_frames_at(indices)
        # MPEG-4 decodes its first packet before any other, once for each thread.
        assert 0 <= decoder.stats.frames_decoded - before - needed <= threads * ("mpeg4" in codec)
        assert decoder.stats.frames_converted == len(wanted)


@pytest.mark.parametrize("name", ["opengop_h264.mp4", "opengop_hevc.mp4"])
def test_a_seek_into_an_open_gop_succeeds_at_once(name):
    for index in range(60):
        decoder = vt.VideoDecoder(odd(name))
        decoder[index]
        assert decoder.stats.seeks <= 1 and decoder.stats.frames_decoded <= 12


def test_av1_frames_that_nothing_refers_to_are_dropped():
    with av.open("layered.mp4", "w") as container:
        stream = container.add_stream("libsvtav1", 30, width=160, height=120, options={"preset": "10"})
        for frame in av.open(str(BASE)).decode(video=0):
            frame.pict_type = 0
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    decoder = vt.VideoDecoder("layered.mp4")
    assert (decoder[59] == vt.VideoDecoder("layered.mp4")[:][59]).all()
    assert decoder.stats.frames_decoded < 50


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("step", [1, 2, 5])
@pytest.mark.parametrize("name", ["one_gop.mp4", "opengop_hevc.mp4", "plain.ts", "packed.avi", "intra_refresh.mp4"])
def test_reading_forwards_decodes_each_packet_about_once(name, step, threads):
    decoder = vt.VideoDecoder(odd(name), threads=threads)
    before = decoder.stats.frames_decoded
    for index in range(0, 60, step):
        decoder[index]
        decoder[index]
    assert decoder.stats.frames_decoded - before <= 66


def test_iteration_never_seeks():
    decoder = vt.VideoDecoder(BASE)
    assert sum(1 for _ in decoder) == 60
    assert decoder.stats[:3] == (0, 60, 60)
    decoder.get_frames_at([50, 2, 20, 3])
    assert decoder.stats.seeks == 3


def test_overlapping_clips_are_converted_once_unless_their_views_differ():
    for transforms, conversions in [([vt.Resize(20)], 60), ([vt.RandomCrop(20)], 300)]:
        decoder = vt.VideoDecoder(BASE)
        clips_at_regular_indices(decoder, num_clips=10, num_frames_per_clip=30, transforms=transforms, seed=0)
        assert (decoder.stats.frames_decoded, decoder.stats.frames_converted) == (60, conversions)


@pytest.mark.parametrize("flags", ["+faststart", "-faststart"])
def test_opening_an_mp4_reads_little_of_it(flags):
    path = encode("long.mp4", f"-c copy -movflags {flags}", f"-stream_loop 99 -i {BASE}")
    decoder = vt.VideoDecoder(path)
    assert len(decoder) == 6000
    assert decoder.stats.bytes_read < 0.05 * path.stat().st_size


@pytest.mark.parametrize("name", ["nocount.mkv", "plain.ts", "packed.avi"])
def test_a_saved_index_saves_the_scan(name):
    path = encode(f"long-{name}", "-c copy", f"-stream_loop 19 -i {odd(name)}")
    decoder = vt.VideoDecoder(path, index=vt.VideoDecoder(path).index)
    assert decoder.stats.frames_decoded == 0
    assert decoder.stats.bytes_read < 0.2 * path.stat().st_size
