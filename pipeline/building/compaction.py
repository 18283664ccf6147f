"""Merges small shards with their neighbours, which keeps the order of the rows."""

from collections.abc import Iterator, Mapping

import pyarrow as pa

from loopcost.pipeline.building.shards import SHARD_PIECES, fullness
from loopcost.pipeline.building.staging import Written
from loopcost.pipeline.building.writing import Order
from loopcost.pipeline.datasets.manifest import Shard

# With fewer, a nightly run would write the last shard again every time. So shards are a quarter
# full on average at the least, and one merge costs less than a full shard does.
FEWEST_MERGED = 4

Shards = Mapping[str, Shard]


def groups(shards: Shards) -> list[Shards]:
    return [group for group in _fitting(shards) if len(group) >= FEWEST_MERGED]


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


def merge(order: Order, group: Shards) -> Written:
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
