"""Merges small shards with their neighbours, which keeps the order of the rows."""

from collections.abc import Collection, Iterator, Mapping

import pyarrow as pa

from loopcost.pipeline.building.crew import guarded
from loopcost.pipeline.building.recipe import number_of
from loopcost.pipeline.building.shards import SHARD_PIECES, fullness
from loopcost.pipeline.building.staging import Written
from loopcost.pipeline.building.workshop import Workshop
from loopcost.pipeline.building.writing import Order
from loopcost.pipeline.datasets.manifest import Manifest, Shard

# With fewer, a nightly run would write the last shard again every time. So shards are a quarter
# full on average at the least, and one merge costs less than a full shard does.
FEWEST_MERGED = 4

Shards = Mapping[str, Shard]


def compact(workshop: Workshop, manifest: Manifest, spared: Collection[str]) -> None:
    shards = dict(manifest.shards)
    candidates = {name: shard for name, shard in shards.items() if name not in spared}
    groups = [group for group in _fitting(candidates) if len(group) >= FEWEST_MERGED]
    if not groups:
        return
    workshop.start(len(groups))
    tasks = []
    for group in groups:
        order = workshop.order(min(map(number_of, group)), [], list(group))
        tasks.append(workshop.crew.pool.submit(guarded, _merge, order, group))
        for name in group:
            del shards[name]
    shards.update(task.result() for task in tasks)
    manifest.shards = {name: shards[name] for name in sorted(shards, key=number_of)}


def _fitting(shards: Shards) -> Iterator[Shards]:
    group: dict[str, Shard] = {}
    held = 0.0
    for name, shard in shards.items():
        own = fullness(shard.text_bytes, shard.counts["read"])
        if held + own > SHARD_PIECES:
            yield group
            group, held = {}, 0.0
        group[name] = shard
        held += own
    yield group


def _merge(order: Order, group: Shards) -> Written:
    if finished := order.staging.finished(order.name):
        return finished
    writers, dataset = order.writers(), order.staging.dataset
    for table, writer in writers.items():
        for name in group:
            writer.add(dataset.read(table, name).columns)
    lines = pa.concat_tables(dataset.read("lines", name) for name in group)
    text_bytes = sum(shard.text_bytes for shard in group.values())
    devices = {device for shard in group.values() for device in shard.devices}
    return order.staging.store(order.name, writers, lines, text_bytes, devices, list(group))
