"""Past one process: two gloo ranks under torchrun, and a local Ray. All on loopback."""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import numpy as np
import oracle
import pytest
from videos import BASE, ROOT, damaged, odd, run_python

pytestmark = pytest.mark.plain_build


def torchrun(*arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}".split()
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(
        [sys.executable, *command, *map(str, arguments)], capture_output=True, text=True, env=environment
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_two_ranks_stay_in_step():
    """Each batch joins a collective, which would time out if a rank ran short."""
    program = """
        import datetime, json, sys, numpy as np, torch, vidtensor as vt
        from vidtensor.data import ReadPlan
        from vidtensor.torch import ClipDataset, ClipLoader, PlannedStream

        videos, options = sys.argv[1:], {"transforms": [vt.Resize((8, 8))]}
        stream = PlannedStream(ReadPlan(videos, np.arange(33) % 2, np.arange(33), on_bad_video="skip"), **options)
        torch.distributed.init_process_group("gloo", timeout=datetime.timedelta(seconds=120))
        loaders = {
            "stream": torch.utils.data.DataLoader(stream, 4, num_workers=2),
            "clips": ClipLoader(ClipDataset(videos[:1] * 9, num_frames_per_clip=2, **options), 2, shuffle=True),
        }
        seen = {name: [] for name in loaders}
        for name, loader in loaders.items():
            for batch in loader:
                both = [torch.empty_like(batch["index"]) for _ in range(2)]
                torch.distributed.all_gather(both, batch["index"])
                seen[name] += torch.cat(both).tolist()
        if torch.distributed.get_rank() == 0:
            print(json.dumps(seen))
        torch.distributed.destroy_process_group()
    """
    Path("program.py").write_text(textwrap.dedent(program))
    seen = json.loads(torchrun("program.py", BASE, damaged("cut_tail.mp4")).splitlines()[-1])
    assert len(seen["stream"]) == 34 and set(seen["stream"]) == set(range(33)) - {31}
    assert len(seen["clips"]) == 10 and set(seen["clips"]) == set(range(9))


@pytest.mark.slow
@pytest.mark.parametrize("seeding", ["alike", "apart", "given"])
def test_two_ranks_repeat_no_clip_in_three_epochs(seeding):
    program = """
        import json, sys, torch, vidtensor as vt
        from torch.utils.data import DataLoader, DistributedSampler
        from vidtensor.data import ReadPlan
        from vidtensor.torch import ClipDataset, ClipLoader, PlannedStream

        torch.distributed.init_process_group("gloo")
        video, seeding, seen = *sys.argv[1:], {}
        torch.manual_seed(torch.distributed.get_rank() if seeding == "apart" else 0)
        options = {"transforms": [vt.RandomResizedCrop(4)], "seed": 3 if seeding == "given" else None}
        clips = lambda: ClipDataset([video] * 12, num_frames_per_clip=2, **options)
        sampler, plan = DistributedSampler(range(12)), ReadPlan([video], [0] * 12, range(0, 60, 5))
        rows = lambda batch: torch.cat([batch["index"][:, None], batch["geometry"].flatten(1)], 1).tolist()
        loaders = {
            "DataLoader": DataLoader(clips(), 2, sampler=sampler, num_workers=1),
            "ClipLoader": ClipLoader(clips(), 2, shuffle=True),
            "stream": DataLoader(PlannedStream(plan, **options), 2, num_workers=2),
        }
        for name, loader in loaders.items():
            for epoch in range(3):
                sampler.set_epoch(epoch)  # as Lightning does
                own = [row for batch in loader for row in rows(batch)]
                torch.distributed.all_gather_object(both := [None, None], own)
                seen.setdefault(name, []).append(both[0] + both[1])
        if torch.distributed.get_rank() == 0:
            print(json.dumps(seen))
        torch.distributed.destroy_process_group()
    """
    Path("program.py").write_text(textwrap.dedent(program))
    for epochs in json.loads(torchrun("program.py", BASE, seeding).splitlines()[-1]).values():
        assert all(sorted(row[0] for row in rows) == [*range(12)] for rows in epochs)
        assert len({tuple(row) for rows in epochs for row in rows}) == 36


@pytest.mark.costly
def test_the_training_example_learns():
    output = torchrun(ROOT / "docs" / "examples" / "train.py", "videos", "--make-up")
    assert int(re.findall(r"accuracy (\d+)%", output)[-1]) >= 75


@pytest.mark.slow
def test_ray_decodes_a_plan_and_builds_a_cache():
    code = """
        import pickle, warnings, ray, vidtensor.ray
        from vidtensor.data import ReadPlan
        ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=200 << 20,
                 _node_ip_address="127.0.0.1", _temp_dir=sys.argv[1])
        videos = sys.argv[2:]
        cache = vt.ray.build_cache(videos, "cache", format="lossless", on_bad_video="skip", num_tasks=2)
        assert [video in cache for video in videos] == [True, True, False] and list(cache.bad_videos) == videos[2:]
        try:
            vt.ray.build_cache(videos, "cache", num_tasks=1)
            raise AssertionError
        except vt.OpenError as error:
            assert "no_moov" in str(error)
        plan = ReadPlan(videos, np.arange(21) % 2, np.arange(21) * 2, num_frames_per_clip=2)
        rows = [vt.ray.read_plan(plan, **given).take_all() for given in ({}, {"cache": "cache", "num_tasks": 3})]
        lazy = vt.ray.read_plan(plan, num_tasks=2, transforms=[vt.RandomResizedCrop(4)])
        passes = [{row["request"]: row["geometry"].tobytes() for row in lazy.iter_rows()} for _ in range(2)]
        assert passes[0].keys() == passes[1].keys() == {*range(21)} and not passes[0].items() & passes[1].items()
        with open("rows.pickle", "wb") as file:
            pickle.dump([[dict(row) for row in own] for own in rows], file)
        ray.shutdown()
    """
    videos = [BASE, odd("rot90.mp4"), damaged("no_moov.mp4")]
    local = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_memory_monitor_refresh_ms": "0",
    }
    with tempfile.TemporaryDirectory() as short_enough_for_sockets:
        run_python(code, short_enough_for_sockets, *videos, HOME=os.getcwd(), **local)
    for rows in np.load("rows.pickle", allow_pickle=True):
        assert sorted(row["request"] for row in rows) == list(range(21))
        for row in rows:
            expected = oracle.clip_model(videos[row["request"] % 2], 2 * row["request"] + np.arange(2))
            assert oracle.levels_apart(row["data"], expected) <= 0.6
