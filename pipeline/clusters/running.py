"""Starts workers."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from loopcost.pipeline.clusters.pool import Pool, T, Task, WorkerDied


@dataclass(frozen=True)
class _Workers:
    client: Any
    slots: int

    def submit(self, function: Callable[..., T], *arguments: Any) -> Task[T]:
        return Task(partial(self._result, self.client.submit(function, *arguments, pure=False)))

    def _result(self, future: Any) -> Any:
        from distributed import KilledWorker

        try:
            return future.result()
        except KilledWorker as error:
            raise WorkerDied(
                "workers keep dying, most likely for lack of memory: try fewer --workers"
            ) from error


@contextmanager
def running(self: Any, useful: int) -> Iterator[Pool]:
    import dask
    import distributed
    from dask.system import CPU_COUNT

    workers = self.workers or min(CPU_COUNT, useful)
    config = {
        # With Dask's default, malloc returns each batch's arrays, only to fault them in again.
        "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 128 << 20,
        "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 32 << 20,
        "distributed.admin.large-graph-warning-threshold": "100MB",
        "distributed.admin.low-level-log-length": 0,  # or it keeps the last 1,000 shards sent
        "distributed.worker.profile.enabled": False,
    }
    with (
        dask.config.set(config),
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=0,  # tasks keep nothing that Dask could spill
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield _Workers(client, workers)
