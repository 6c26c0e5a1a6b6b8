"""Where shards are made: in this process, in worker processes, or on a Dask cluster."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Executor, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import cv2

from gateseg.core.errors import InputError
from gateseg.core.extras import require
from gateseg.core.progress import log

CLUSTER_QUEUE = 2000  # calls that a scheduler holds at a time: enough for workers that join late
EXIT_GRACE_SECONDS = 5  # for an orphaned worker to clean up
RESUME = "The finished shards are kept: run the same command again to go on."

T = TypeVar("T")
Runner = Callable[[Iterable[Callable[[], Any]]], Iterator[Any]]
"""Yields the results of picklable calls as they finish. It takes a call only when there is room for it."""


@contextmanager
def open_workers(workers: int | None, calls: int, scheduler: str | None = None) -> Iterator[Runner]:
    """Start what is needed for this many calls. On a cluster, `workers` limits how many are under way."""
    if scheduler:
        with _cluster(scheduler) as pool:
            yield partial(_run, pool, workers or CLUSTER_QUEUE)
    elif (workers := min(workers or cv2.getNumberOfCPUs(), calls)) > 1:
        with _processes(workers) as pool:
            yield lambda waiting: _run(pool, workers, (partial(_in_worker, call) for call in waiting))
    else:
        yield lambda waiting: (call() for call in waiting)


def _run(pool: Executor, room: int, calls: Iterable[Callable[[], T]]) -> Iterator[T]:
    waiting = iter(calls)
    running: set[Future[T]] = set()
    while True:
        while len(running) < room and (call := next(waiting, None)):
            running.add(pool.submit(call))
        if not running:
            return
        finished, running = wait(running, return_when=FIRST_COMPLETED)
        yield from (future.result() for future in finished)


def _start_worker() -> None:
    cv2.setNumThreads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # unwinding stops Blender and deletes its files

    def follow_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(EXIT_GRACE_SECONDS)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()


def _in_worker(call: Callable[[], T]) -> T:
    with suppress(SystemExit):
        return call()
    os._exit(1)  # the pool would take the exception for a result, and wait for more work


@contextmanager
def _processes(workers: int) -> Iterator[Executor]:
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker) as pool:
        try:
            yield pool
        except KeyboardInterrupt:
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
            raise
        except BrokenProcessPool:
            raise InputError(f"a worker process died. If memory ran out, use fewer --workers. {RESUME}") from None


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    distributed = require("distributed", "cluster")
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--scheduler {address}: cannot connect ({error}). Give the address that `dask scheduler` prints."
        ) from None
    with client:  # closing it withdraws whatever has not started
        if not client.nthreads():
            log.info("%s has no workers yet. Waiting for them.", address)
        try:
            yield client.get_executor(pure=False)
        except distributed.KilledWorker:
            raise InputError(
                f"one shard killed several of the cluster's workers. Their logs say why; give each 2 GB. {RESUME}"
            ) from None
        except (CancelledError, distributed.comm.CommClosedError):
            raise InputError(f"the scheduler at {address} went away. {RESUME}") from None
