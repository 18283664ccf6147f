"""Where tasks run: in this process, on local workers, on a Dask scheduler or in a job queue."""

from loopcost.pipeline.clusters.cluster import Cluster
from loopcost.pipeline.clusters.pool import Pool, Task, WorkerDied

__all__ = ["Cluster", "Pool", "Task", "WorkerDied"]
