"""Builds a dataset, or adds to one.

This process reads and cuts the input. Workers then see each shard twice: once to hash its records,
so that duplicates can be settled here in the order of the input, and once to extract and write.
"""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count
from typing import TypeVar

from loopcost.errors import LoopcostError
from loopcost.extractors.features import families
from loopcost.pipeline.clusters import Cluster, Pool, Task
from loopcost.pipeline.compiling import ensure_compiled
from loopcost.pipeline.costing import Costing, Targets
from loopcost.pipeline.dataset import Dataset, Manifest
from loopcost.pipeline.duplicates import Fate, Ledger
from loopcost.pipeline.reading import Piece, Reader
from loopcost.pipeline.shards import Shard, identify, pack, shard_name
from loopcost.pipeline.storage import Location
from loopcost.pipeline.writing import Written, write_shard

T = TypeVar("T")
U = TypeVar("U")

Progress = Callable[[int, int], None]

log = logging.getLogger(__name__)


def build(
    reader: Reader,
    dataset: Dataset,
    cluster: Cluster,
    features: Sequence[str] | None,
    device_files: Sequence[Location],
    progress: Progress,
) -> dict[str, int]:
    """Return the dataset's counts. `progress` is told the bytes done, and the bytes in all."""
    if dataset.filesystem.isfile(dataset.root):
        raise LoopcostError(f"{dataset.root} is a file, but a dataset is a folder: choose another")
    manifest = _manifest_to_extend(dataset, features)
    targets = Targets(device_files, manifest.costing) if "cost" in manifest.features else None
    done, total = 0, sum(file.size for file in reader.files)

    def advance(stored_bytes: int) -> None:
        nonlocal done
        done += stored_bytes
        progress(min(done, total), total)

    shards = pack(_unread(reader.pieces(), manifest, advance))
    first_reject = None
    if first := next(shards, None):
        shards = chain([first], shards)
        del first
        ensure_compiled()
        advance(0)
        with cluster.start(max(2, total >> 18)) as pool:
            tasks = _write_tasks(shards, pool, dataset, manifest, targets)
            for stored_bytes, written in _in_order(tasks, 2 * pool.slots):
                manifest.shards[written.name] = written.counts
                first_reject = first_reject or written.first_reject
                advance(stored_bytes)
    dataset.commit(manifest)
    advance(total)

    counts = manifest.counts
    reader.finish(f"All that could be read is in {dataset.root}: {counts['kept']:,} records.")
    rejects = f"see {dataset.root}/rejects" + (
        f". The first is {first_reject}" if first_reject else ""
    )
    if not counts["kept"]:
        raise LoopcostError(f"no line of the input is a usable record: {rejects}")
    if first_reject:
        log.warning("Some lines were rejected: %s", rejects)
    return counts


def _manifest_to_extend(dataset: Dataset, features: Sequence[str] | None) -> Manifest:
    existing = dataset.manifest() if dataset.exists() else None
    chosen = families.choose(existing.features if existing and features is None else features)
    wanted = Manifest({family.name: family.version for family in chosen}, families.settings(chosen))
    if existing and (existing.features, existing.settings) != (wanted.features, wanted.settings):
        raise LoopcostError(
            f"{dataset.root} holds the features {existing.features}, and all its records must have "
            f"the same, not {wanted.features}: leave out --features, or build into another folder"
        )
    return existing or wanted


def _unread(
    pieces: Iterable[Piece], manifest: Manifest, advance: Callable[[int], None]
) -> Iterator[Piece]:
    """The pieces that the manifest does not list yet, which this adds to it."""
    known = {file: set(digests) for file, digests in manifest.inputs.items()}
    for piece in pieces:
        digest = piece.digest()
        if digest in known.get(piece.file, ()):
            advance(piece.stored_bytes)
        else:
            manifest.inputs.setdefault(piece.file, []).append(digest)
            yield piece


def _write_tasks(
    shards: Iterable[Shard],
    pool: Pool,
    dataset: Dataset,
    manifest: Manifest,
    targets: Targets | None,
) -> Iterator[tuple[int, Task[Written]]]:
    ledger, numbers = Ledger(dataset), count(len(manifest.shards))
    sent = (shard.packed() if pool.slots else shard for shard in shards)
    hashing = ((shard, pool.submit(identify, shard)) for shard in sent)
    for shard, identities in _in_order(hashing, pool.slots):
        fates = ledger.judge(identities)
        if (fates != Fate.COUNTED).any():
            known = {name: targets.of(name) for name in identities.devices} if targets else {}
            manifest.costing = targets.to_dict() if targets else None
            recipe = [manifest.features, manifest.settings, manifest.costing]
            name = shard_name(next(numbers), identities, fates, recipe)
            arguments = shard, fates, dataset, name, list(manifest.features), Costing(known.get)
            task = pool.submit(write_shard, *arguments)
            yield shard.stored_bytes, task


def _in_order(tasks: Iterable[tuple[T, Task[U]]], ahead: int) -> Iterator[tuple[T, U]]:
    """Results in the order of the tasks, with only `ahead` more started, which bounds memory."""
    waiting = deque[tuple[T, Task[U]]]()
    for task in tasks:
        waiting.append(task)
        if len(waiting) > ahead:
            label, future = waiting.popleft()
            yield label, future.result()
    for label, future in waiting:
        yield label, future.result()
