"""Writes a shard again from its own tables: with other features, or without its damaged files."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loopcost.pipeline.building.crew import Job
from loopcost.pipeline.building.duplicates import Fate
from loopcost.pipeline.building.shards import Packed, Text, as_digests, line_digest
from loopcost.pipeline.building.staging import Written
from loopcost.pipeline.building.writing import Order, rehearse, write_shard
from loopcost.pipeline.datasets import sources
from loopcost.pipeline.datasets.dataset import Dataset
from loopcost.pipeline.datasets.manifest import Shard, checksum
from loopcost.pipeline.datasets.schema import table_schema


@dataclass(frozen=True)
class Remains:
    """What can be had of a shard whose `broken` tables are unread. The logs must give the rest."""

    dataset: Dataset
    name: str
    shard: Shard
    broken: Collection[str]

    @property
    def stored_bytes(self) -> int:
        return self.shard.files["sources"].size

    def origins(self) -> pa.Table | None:
        whole = (table for table in ("lines", "kernels", "sources") if table not in self.broken)
        return next((sources.origins(self.dataset, self.name, table) for table in whole), None)

    def open(self) -> Text:
        if "sources" in self.broken:
            return Text([])
        return Text(sources.kept_pieces(self.dataset, self.name, self.origins()))

    def other_lines(self) -> dict[str, pa.Table]:
        """The rows of the lines that were not kept."""
        tables = {name: table_schema(name, ()).empty_table() for name in ("rejects", "lines")}
        tables |= {n: self.dataset.read(n, self.name) for n in tables if n not in self.broken}
        rejects, none = tables["rejects"], pa.nulls(len(tables["rejects"]), pa.string())
        columns = [rejects["file"], rejects["line"], none.fill_null("rejected"), none]
        rejected = pa.table([*columns, rejects["digest"]], schema=tables["lines"].schema)
        duplicates = tables["lines"].filter(pc.field("outcome") == "duplicate")
        return {"rejects": rejects, "lines": pa.concat_tables([duplicates, rejected])}

    def job(self, order: Order) -> Job[Written]:
        return Job(partial(_rewrite, order, self), partial(rehearse, order), self)


def _rewrite(order: Order, remains: Remains, text: Packed) -> Written:
    origins = None if "sources" in remains.broken else remains.origins()
    keys = remains.dataset.read("sources", remains.name, ["key"])["key"] if origins else []
    places = {row["key"]: row for row in origins.to_pylist()} if origins else {}
    rows = [places[key.as_py()] for key in keys]
    digests = as_digests(line_digest(row["file"], row["line"], row["key"].encode()) for row in rows)
    fates = np.full(len(rows), Fate.NEW, np.int8)
    return write_shard(order, digests, fates, text, remains.other_lines())


def still_lost(
    lost: Sequence[Remains], dataset: Dataset, added: Mapping[str, Shard]
) -> list[Remains]:
    """Those of the shards without `sources` whose records are not all among the `added`."""
    if not lost:
        return []
    empty = table_schema("lines", ()).empty_table().select(sources.ORIGIN_COLUMNS)
    found = pa.concat_tables([empty, *(sources.origins(dataset, name) for name in added)])
    return [each for each in lost if checksum(_among(each, found)) != each.shard.keys]


def _among(remains: Remains, found: pa.Table) -> list[str]:
    """By key if the shard still has its keys, since a log may have moved. Otherwise by place."""
    if (origins := remains.origins()) is not None:
        return found.filter(pc.is_in(found["key"], origins["key"].combine_chunks()))[
            "key"
        ].to_pylist()
    line = pc.field("line")
    spans = (
        (pc.field("file") == file) & (line >= first) & (line <= last)
        for file, (first, last) in remains.shard.spans.items()
    )
    return [key for span in spans for key in found.filter(span)["key"].to_pylist()]
