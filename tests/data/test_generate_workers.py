"""However the work is shared out or cut short, the dataset is the same, byte for byte."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
import pytest

from gateseg.core.errors import InputError
from gateseg.data.generate import _make_shard, generate
from gateseg.data.recipe import Recipe
from gateseg.data.sources import Job
from gateseg.data.store import Manifest
from gateseg.data.workers import open_workers
from gateseg.io.images import save_image

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")

RECIPE = """
gates: square
camera: fpv
size: [64, 36]
sources:
  composites: {count: 1010, backgrounds: frames}
  reprojected:
    kind: recordings
    count: 410
    inputs: [frames]
    camera: {model: pinhole, width: 64, height: 48, fx: 50, fy: 50, cx: 32, cy: 24, distortion: [0.05, -0.02]}
    sweep_deg: 15
"""


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    for i in range(410):
        save_image(folder / f"frames/{i}.png", rng.integers(256, size=(48, 64, 3), dtype=np.uint8))
    (folder / "frames/corners.csv").write_text("".join(f"{i}.png,9,9,40,9,40,35,9,35\n" for i in range(410)))
    (folder / "recipe.yaml").write_text(RECIPE)
    return folder / "recipe.yaml"


@pytest.fixture(scope="module")
def one_worker(recipe, tmp_path_factory):
    dataset = generate(Recipe.load(recipe), tmp_path_factory.mktemp("one"), workers=1)
    assert len(dataset.manifest.shards) == 6
    reprojected = dataset[int(dataset.indices("reprojected")[0])]
    assert 0 < reprojected.valid.mean() < 1 and len(reprojected.labels.edges)
    return contents(dataset.folder)


@contextmanager
def under_way(recipe, out, workers):
    """Start the command in a process group of its own, and wait for its first shard."""
    command = [sys.executable, "-m", "gateseg", "data", "generate", recipe, "--out", out, "--workers", str(workers)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            while not any(out.glob("[!.]*.arrow")):
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.005)
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def local_cluster(workers):
    return distributed.LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0", scheduler_port=0
    )


def finish(recipe, out):
    """Go on with an unfinished dataset, checking that no finished shard is made again."""
    assert not Manifest.load(out).complete
    kept = {path: path.stat().st_mtime_ns for path in out.glob("[!.]*.arrow")}
    assert 0 < len(kept) < 6
    generate(Recipe.load(recipe), out, workers=1)
    assert all(path.stat().st_mtime_ns == stamp for path, stamp in kept.items())
    return contents(out)


def test_two_workers(recipe, one_worker, tmp_path):
    generate(Recipe.load(recipe), tmp_path, workers=2)
    assert contents(tmp_path) == one_worker


def test_a_dask_cluster(cli, recipe, one_worker, tmp_path, monkeypatch):
    with local_cluster(2) as cluster:
        monkeypatch.chdir(tmp_path)  # which the workers do not follow
        result = cli("data", "generate", recipe, "--out", "data", "--scheduler", cluster.scheduler_address)
        assert result.code == 0, result.err
        with distributed.Client(cluster) as client:
            made = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(made.values()) == 6 and min(made.values()) > 0
    assert contents(tmp_path / "data") == one_worker


def test_sigkill_leaves_no_worker_behind_and_the_run_goes_on(recipe, one_worker, tmp_path):
    with under_way(recipe, tmp_path, workers=2) as process:
        process.kill()
        process.communicate(timeout=60)  # the pipe stays open for as long as any worker lives
    assert finish(recipe, tmp_path) == one_worker


@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_says_how_to_go_on(recipe, one_worker, tmp_path, workers):
    with under_way(recipe, tmp_path, workers) as process:
        os.killpg(process.pid, signal.SIGINT)
        message = process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert "Run the same command again" in message and "Traceback" not in message
    assert finish(recipe, tmp_path) == one_worker


def test_ctrl_c_also_stops_what_a_worker_has_started(tmp_path):
    note = tmp_path / "pid"

    def calls():
        yield partial(subprocess.run, ["sh", "-c", f"echo $$ > {note}; exec sleep 60"])
        while not (note.exists() and note.read_text()):
            time.sleep(0.05)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), open_workers(2, 2) as run:
        list(run(calls()))
    assert not psutil.pid_exists(int(note.read_text()))


def test_a_dead_worker_gives_one_message(recipe, one_worker, tmp_path):
    with under_way(recipe, tmp_path, workers=2) as process:
        children = psutil.Process(process.pid).children()
        next(child for child in children if "spawn_main" in " ".join(child.cmdline())).kill()
        message = process.communicate(timeout=60)[1]
    assert process.returncode == 2
    assert "a worker process died" in message and "Traceback" not in message
    assert finish(recipe, tmp_path) == one_worker


def test_a_shard_that_kills_the_clusters_workers_gives_one_message():
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        local_cluster(1) as cluster,
        pytest.raises(InputError, match="killed several"),
        open_workers(None, 1, cluster.scheduler_address) as run,
    ):
        list(run([partial(os._exit, 1)]))


def test_a_scheduler_that_goes_away_gives_one_message():
    with local_cluster(0) as cluster:

        def calls():
            yield int
            cluster.close()

        with pytest.raises(InputError, match="went away"), open_workers(None, 1, cluster.scheduler_address) as run:
            list(run(calls()))


def test_a_scheduler_that_does_not_answer_costs_no_data(cli, recipe, tmp_path):
    (tmp_path / "old-00000.arrow").write_text("kept")
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}):
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        result = cli("data", "generate", recipe, "--out", tmp_path, "--scheduler", address, "--overwrite")
    assert result.code == 2 and f"--scheduler {address}: cannot connect" in result.err
    assert contents(tmp_path) == {"old-00000.arrow": b"kept"}


def test_a_worker_that_cannot_see_the_folder_says_so(tmp_path):
    with pytest.raises(InputError, match="same paths on every machine"):
        _make_shard(tmp_path / "elsewhere/a-00000.arrow", "a", Job(0, lambda skipped: []))
    assert not list(tmp_path.iterdir())
