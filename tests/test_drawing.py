"""Every read draws anew with nothing to call, and the same seeds draw the same again."""

import copy
import itertools
import json
import multiprocessing
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Subset, WeightedRandomSampler
from videos import BASE, odd

import vidtensor as vt
from vidtensor.data import ReadPlan
from vidtensor.torch import ClipDataset, ClipLoader, PlannedStream

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")
AUGMENT = {"transforms": [vt.RandomResizedCrop(4)]}


def clips(count=6, kind=ClipDataset, **arguments):
    return kind([BASE] * count, num_frames_per_clip=2, **AUGMENT | arguments)


def plan(count=24):
    return ReadPlan([BASE, odd("av1_g2.mp4")], np.arange(count) % 2, np.arange(count) * 2)


def stream(**arguments):
    return PlannedStream(plan(), **AUGMENT | arguments)


def draws(batches):
    """For each clip: its index, its frames and its crop."""
    columns = (
        [
            batch[name].flatten(1) if batch[name].ndim > 1 else batch[name][:, None]
            for name in ("index", "frame_indices", "geometry")
        ]
        for batch in batches
    )
    return [tuple(row) for own in columns for row in torch.cat(own, 1).tolist()]


def indices(rows):
    return [int(row[0]) for row in rows]


class TwoViews(ClipDataset):
    def __getitem__(self, index):
        first, second = super().__getitem__(index), super().__getitem__(index)
        assert not torch.equal(first["geometry"], second["geometry"])
        return second


WORKERS = {"num_workers": 2}
LOADERS = {
    "no workers": lambda seed: DataLoader(clips(seed=seed), 2, shuffle=True),
    "workers": lambda seed: DataLoader(clips(seed=seed), 2, shuffle=True, **WORKERS),
    "persistent": lambda seed: DataLoader(clips(seed=seed), 2, persistent_workers=True, **WORKERS),
    "subset": lambda seed: DataLoader(Subset(clips(seed=seed), [4, 1, 3]), 2, **WORKERS),
    "concatenated": lambda seed: DataLoader(clips(seed=seed) + clips(seed=seed, num_indices_between_frames=2), 2),
    "weighted": lambda seed: DataLoader(clips(seed=seed), 4, sampler=WeightedRandomSampler([9, 1, 0, 0, 0, 1], 20)),
    "subclass": lambda seed: DataLoader(clips(kind=TwoViews, seed=seed), 2, **WORKERS),
    "ClipLoader": lambda seed: ClipLoader(clips(seed=seed), 2, shuffle=True),
    "ClipLoader of a subclass": lambda seed: ClipLoader(clips(kind=TwoViews, seed=seed), 2),
    "stream": lambda seed: DataLoader(stream(seed=seed), 4),
    "stream in workers": lambda seed: DataLoader(stream(seed=seed), 4, **WORKERS),
    "stream in persistent workers": lambda seed: DataLoader(stream(seed=seed), 4, persistent_workers=True, **WORKERS),
    "ClipLoader of a stream": lambda seed: ClipLoader(stream(seed=seed), 4),
}
FORKING = {"workers", "persistent", "subset", "subclass", "stream in workers", "stream in persistent workers"}


@pytest.mark.parametrize("seed", [None, 3])
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.forks) if name in FORKING else name for name in LOADERS]
)
def test_three_epochs_repeat_no_clip_and_the_same_seeds_repeat_them_all(name, seed):
    def run(torch_seed):
        torch.manual_seed(torch_seed)
        loader = LOADERS[name](seed)
        return [draws(loader) for _ in range(3)]

    epochs = run(0)
    everything = [*itertools.chain(*epochs)]
    assert len(set(everything)) == len(everything) and epochs == run(0)
    if "stream" in name or name == "ClipLoader":
        assert len({tuple(indices(epoch)) for epoch in epochs}) == 3
        assert all(sorted(indices(epoch)) == [*range(len(epoch))] for epoch in epochs)
    if seed is None:
        assert not set(everything) & {*itertools.chain(*run(1))}


@pytest.mark.plain_build
@pytest.mark.parametrize("make", [clips, pytest.param(stream, marks=pytest.mark.costly)])
def test_spawned_workers_draw_as_forked_ones(make):
    def run(context):
        loader = DataLoader(make(seed=1), 6, num_workers=1, multiprocessing_context=context)
        return [draws(loader) for _ in range(2)]

    first, second = run("spawn")
    assert [first, second] == run("fork") and not set(first) & set(second)


@pytest.mark.forks
def test_workers_that_race_for_one_item_never_draw_the_same():
    rows = draws(DataLoader(clips(seed=0), 8, sampler=[0] * 400, num_workers=3))
    assert len(set(rows)) == 400


def test_loaders_that_are_made_anew_mixed_or_cut_short_never_repeat():
    def run(threads):
        dataset, rows = clips(12, seed=0), []
        for _ in range(2):
            rows += draws(itertools.islice(ClipLoader(dataset, 2, shuffle=True, threads=threads, prefetch=threads), 2))
            rows += draws(DataLoader(dataset, 5))
        return rows

    assert len(set(run(1))) == 32 and run(1) == run(4)


@pytest.mark.forks
def test_a_stream_is_shared_out_rightly_whatever_the_passes_before():
    dataset, rows = stream(), []
    for workers in (3, 0, 2, 2, 1):
        torch.manual_seed(0)  # which gives all these loaders' workers the same seeds
        iter(DataLoader(dataset, 4, num_workers=workers))
        torch.manual_seed(0)
        rows.append(draws(DataLoader(dataset, 4, num_workers=workers)))
        assert sorted(indices(rows[-1])) == [*range(24)]
    assert len({*itertools.chain(*rows)}) == 5 * 24


@pytest.mark.parametrize("make", [clips, stream])
def test_set_epoch_gives_that_epoch_whatever_came_before(make):
    dataset = make(seed=0)
    first = draws(DataLoader(dataset, 4))
    for loader in (DataLoader(dataset, 4), ClipLoader(dataset, 4)):
        assert draws(loader) != first
        dataset.set_epoch(0)
        assert draws(loader) == first


def test_ranks_that_were_seeded_apart_share_one_order_and_pad_with_new_draws():
    def rank(number):
        torch.manual_seed(number)
        loader = ClipLoader(clips(11), 2, shuffle=True, rank=number, world_size=3)
        return [draws(loader) for _ in range(3)]

    epochs = [[*itertools.chain(*parts)] for parts in zip(*map(rank, range(3)), strict=True)]
    assert all(len(set(rows)) == 12 and set(indices(rows)) == {*range(11)} for rows in epochs)
    dataset = clips(11, seed=0)
    shared = [
        row for number in range(3) for row in draws(ClipLoader(dataset, 2, shuffle=True, rank=number, world_size=3))
    ]
    assert len(set(shared)) == 12 and set(indices(shared)) == {*range(11)}


@pytest.mark.parametrize(("count", "batch_size", "even"), [(9, 2, True), (13, 3, True), (12, 4, True), (9, 1, False)])
def test_evaluation_over_ranks_counts_each_clip_once(count, batch_size, even):
    loaders = [ClipLoader(clips(count, sampling="regular"), batch_size, rank=rank, world_size=2) for rank in (0, 1)]
    batches = [list(loader) for loader in loaders]
    assert sorted(indices(draws(itertools.chain(*batches)))) == [*range(count)]
    assert [*map(len, batches)] == [*map(len, loaders)] and (len(batches[0]) == len(batches[1])) == even
    in_sequence = [PlannedStream(plan(count), order="sequential", rank=rank, world_size=2) for rank in (0, 1)]
    assert sorted(item["index"] for item in itertools.chain(*in_sequence)) == [*range(count)]


@pytest.mark.parametrize("make", [lambda: ClipLoader(clips(), 2, shuffle=True), lambda: ClipLoader(stream(), 8)])
def test_a_state_carries_the_seed_and_the_pass(make):
    loader, rows, states = make(), [], []
    for _ in range(3):
        for batch in loader:
            rows.append(draws([batch]))
            states.append(json.dumps(loader.state_dict()))
    for done, state in enumerate(states[:6], 1):
        resumed = make()
        resumed.load_state_dict(json.loads(state))
        assert resumed.state_dict() == json.loads(state)
        resumed = pickle.loads(pickle.dumps(resumed))
        rest = [draws([batch]) for _ in range(3 - done // 3) for batch in resumed]
        assert rest == rows[done:]
    with pytest.raises(ValueError, match="its seed"):
        ClipLoader(clips(seed=1), 2).load_state_dict(ClipLoader(clips(seed=2), 2).state_dict())


def read_as_rank(rank, streams, queue):
    torch.distributed.init_process_group("gloo", f"file://{Path('group').absolute()}", rank=rank, world_size=2)
    loaders = [DataLoader(streams[0], 4), DataLoader(streams[1], 4, num_workers=2, multiprocessing_context="fork")]
    loaders.append(ClipLoader(streams[2], 4))
    seen = [draws(loader) for _ in range(2) for loader in loaders]
    streams[0].set_epoch(5)
    queue.put(seen + draws_twice(loaders[0]))
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


def draws_twice(loader):
    return [draws(loader), draws(loader)]


@pytest.mark.plain_build
@pytest.mark.costly
def test_ranks_that_inherit_one_stream_share_it_out(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    streams, queue = [stream(), stream(), stream()], torch.multiprocessing.get_context("spawn").Queue()
    next(iter(streams[0]))
    ranks = torch.multiprocessing.spawn(read_as_rank, (streams, queue), 2, join=False)
    passes = [first + second for first, second in zip(queue.get(timeout=120), queue.get(timeout=120), strict=True)]
    while not ranks.join():
        pass
    assert all(sorted(indices(rows)) == [*range(24)] for rows in passes)
    assert len({row for rows in passes for row in rows}) == 8 * 24


def test_a_ranks_pickle_keeps_its_epoch_and_its_pass():
    saved = stream(rank=1, world_size=2)
    saved.set_epoch(3)
    draws(DataLoader(saved, 4))
    assert draws(DataLoader(pickle.loads(pickle.dumps(saved)), 4)) == draws(DataLoader(saved, 4))


# ---- Plans ----


def requests(samples):
    return [sample.request for sample in samples]


def first_shard_of(shared, queue):
    queue.put(requests(shared.iterate(num_shards=2)))


@pytest.mark.forks
def test_a_plan_takes_each_shards_next_epoch():
    own, fresh = plan(), plan()
    for epoch in range(3):
        for shard in range(2):
            part = {"shard": shard, "num_shards": 2}
            assert requests(own.iterate(**part)) == requests(fresh.iterate(epoch=epoch, **part))
    assert requests(own.iterate()) == requests(fresh.iterate(epoch=0))
    for epoch, method in enumerate(("fork", "spawn", "spawn", "fork"), 3):
        context = multiprocessing.get_context(method)
        child = context.Process(target=first_shard_of, args=(own, queue := context.Queue()))
        child.start()
        assert queue.get(timeout=60) == requests(fresh.iterate(epoch=epoch, num_shards=2))
        child.join()
    assert requests(copy.deepcopy(own).iterate(num_shards=2)) == requests(fresh.iterate(epoch=7, num_shards=2))


def test_a_plan_mixes_by_default_and_its_state_carries_the_epoch_and_the_buffer():
    neighbours = ReadPlan([odd("one_gop.mp4")], [0] * 600, np.arange(600) // 10)
    samples = neighbours.iterate(epoch=4, **AUGMENT)
    assert np.abs(np.diff([sample.indices[0] for sample in itertools.islice(samples, 100)])).mean() > 15
    assert [samples.state_dict()[name] for name in ("shuffle_buffer", "shuffle_buffer_bytes")] == [1024, 2**30]
    samples = plan().iterate(epoch=4, shuffle_buffer=5)
    next(samples)
    resumed = (own := plan()).iterate()
    resumed.load_state_dict(samples.state_dict())
    assert requests(resumed) == requests(samples) and requests(own.iterate()) == requests(plan().iterate(epoch=5))


# ---- Decoders ----


def crop_of(decoder, _=None, **options):
    return decoder.get_frame_at(0, **options).geometry.tobytes()


@pytest.mark.parametrize("make_seed", [lambda: 5, lambda: np.random.default_rng(5)])
def test_a_decoders_seed_moves_on_and_a_calls_fixes_it(make_seed):
    first, second = (vt.VideoDecoder(BASE, seed=make_seed(), **AUGMENT) for _ in range(2))
    crops = [crop_of(first) for _ in range(5)]
    assert len(set(crops)) == 5 and crops == [crop_of(second) for _ in range(5)]
    assert crop_of(first, seed=5) == crop_of(first, seed=5) == crops[0]
    sample = partial(vt.samplers.clips_at_random_indices, first, num_clips=6)
    assert (sample().indices != sample().indices).any()


class Crops(torch.utils.data.Dataset):
    def __init__(self, seed, opens_late):
        self.seed, self.decoder = seed, None if opens_late else vt.VideoDecoder(BASE, seed=seed, **AUGMENT)

    def __len__(self):
        return 6

    def __getitem__(self, index):
        self.decoder = self.decoder or vt.VideoDecoder(BASE, seed=self.seed, **AUGMENT)
        return crop_of(self.decoder)


@pytest.mark.parametrize("opens_late", [False, True])
@pytest.mark.parametrize("make_seed", [lambda: 5, lambda: np.random.default_rng(5)])
@pytest.mark.forks
def test_a_decoders_seed_differs_between_workers_and_epochs(make_seed, opens_late):
    def run():
        torch.manual_seed(0)
        loader = DataLoader(Crops(make_seed(), opens_late), None, num_workers=2)
        return [*loader, *loader]

    assert len(set(run())) == 12 and run() == run()


@pytest.mark.forks
def test_a_decoders_seed_differs_between_plain_forks():
    decoder, context = vt.VideoDecoder(BASE, seed=5, **AUGMENT), multiprocessing.get_context("fork")
    queue = context.Queue()
    children = [context.Process(target=lambda: queue.put(crop_of(decoder))) for _ in range(2)]
    for child in children:
        child.start()
    assert len({queue.get(timeout=60), queue.get(timeout=60), crop_of(decoder)}) == 3
    for child in children:
        child.join()


@pytest.mark.forks
def test_a_decoders_seed_differs_between_the_tasks_of_a_pool():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert len(set(pool.map(crop_of, [vt.VideoDecoder(BASE, seed=5, **AUGMENT)] * 4, chunksize=1))) == 4
