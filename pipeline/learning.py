"""Connects models to datasets and storage."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import resources

import numpy as np
import pyarrow as pa
from dask.system import CPU_COUNT

from loopcost.errors import LoopcostError
from loopcost.models.design import Design, Examples
from loopcost.models.files import DESCRIPTION, TREES, from_files, to_files
from loopcost.models.model import Model
from loopcost.pipeline.costing import check_stored
from loopcost.pipeline.datasets.dataset import Dataset
from loopcost.pipeline.storage import Location, locate, publish

DEFAULT = "default"  # names the packaged model; a folder of that name is ./default
_FILES: Sequence[str] = (DESCRIPTION, TREES)


def granted_threads() -> int:
    """A Slurm job sees every core of its node, whatever it was granted."""
    return int(os.environ.get("SLURM_CPUS_PER_TASK") or CPU_COUNT)


def read_examples(
    dataset: Dataset, design: Design, wanted: np.ndarray, names: Mapping[str, str] = {}
) -> Iterator[Examples]:
    """The design's columns for the wanted records, a shard at a time. `names` renames devices."""
    start, stores = 0, pa.table({})
    for shard, entry in dataset.manifest().shards.items():
        here, start = wanted[start : start + entry.counts["kept"]], start + entry.counts["kept"]
        if here.any():
            kernels = dataset.read("kernels", shard, design.needed_columns)
            if names:
                devices = [names.get(device, device) for device in kernels["device"].to_pylist()]
                kernels = kernels.drop_columns("device").append_column("device", [devices])
            if design.store_columns:
                stores = dataset.read("stores", shard, ["key", *design.store_columns])
            yield Examples(kernels.filter(here), stores)


def rebuilding(families: Iterable[str]) -> str:
    """What to do about a dataset that lacks some of these."""
    return f"run `loopcost build --out DATASET --features {','.join(families)}`"


def check_destination(out: Location) -> None:
    filesystem, folder = locate(out)
    if out == DEFAULT:
        raise LoopcostError(f"{DEFAULT} names the packaged model: write ./{DEFAULT} for a folder")
    if filesystem.isfile(folder):
        raise LoopcostError(f"{out} is a file, but a model is a folder: choose another")


def save_model(model: Model, out: Location) -> None:
    filesystem, folder = locate(out)
    for name, content in to_files(model).items():
        publish(filesystem, f"{folder}/{name}", content)


def load_model(location: Location) -> Model:
    if location == DEFAULT:
        packaged = resources.files("loopcost.data") / "default-model"
        files = {name: (packaged / name).read_bytes() for name in _FILES}
        return from_files(files, DEFAULT, check_stored)
    filesystem, folder = locate(location)
    try:
        files = {name: filesystem.cat_file(f"{folder}/{name}") for name in _FILES}
    except (FileNotFoundError, NotADirectoryError) as error:
        raise LoopcostError(
            f"{location} is not a model, which is a folder with {DESCRIPTION} and {TREES}: make "
            f"one with `loopcost train DATASET --out MODEL`, or name the packaged one, {DEFAULT}"
        ) from error
    return from_files(files, str(location), check_stored)
