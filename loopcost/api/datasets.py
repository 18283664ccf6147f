"""Building and reading datasets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from loopcost.api import Inputs, Location, Progress, listed, no_progress

if TYPE_CHECKING:
    import polars as pl


def build(
    inputs: Inputs,
    out: Location,
    *,
    workers: int | None = 0,
    features: str | Sequence[str] | None = None,
    device: str | None = None,
    sizes: Mapping[str, int] | None = None,
    scopes: Mapping[str, str] | None = None,
    device_files: Sequence[Location] = (),
    progress: Progress = no_progress,
) -> dict[str, int]:
    """Add records to the dataset at `out`. Return its `read`, `kept`, `duplicates` and `rejected`.

    `workers` is the number of Dask workers: 0 stays in this process, and None chooses. Workers
    import the main module, so a script that starts them needs `if __name__ == "__main__":`.
    `features` names the families. `device` is for files of bare IR, `sizes` and `scopes` add to
    each record's own, and `device_files` describe further devices. `progress` is called with the
    bytes done and the bytes in all.
    """
    from loopcost.pipeline import build as pipeline
    from loopcost.pipeline.clusters import Cluster
    from loopcost.pipeline.dataset import Dataset
    from loopcost.pipeline.reading import Reader

    return pipeline.build(
        Reader.of(inputs, device, sizes, scopes),
        Dataset.at(out),
        Cluster(workers),
        listed(features),
        device_files,
        progress,
    )


def info(dataset: Location) -> dict[str, Any]:
    """The counts of `build`, the feature versions, and the `contents` by device and operator."""
    from loopcost.pipeline.dataset import Dataset
    from loopcost.pipeline.summary import summarise

    return summarise(Dataset.at(dataset))


def load(
    dataset: Location, table: str = "kernels", *, columns: Sequence[str] | None = None
) -> pl.DataFrame:
    """One table, in input order. `kernels` gains `throughput`, normalised in its task."""
    from loopcost.pipeline.dataset import Dataset
    from loopcost.pipeline.frames import load_table

    return load_table(Dataset.at(dataset), table, columns)
