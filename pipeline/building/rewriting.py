"""Writes a shard again from its own tables: with other features, or without its damaged files."""

import logging
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loopcost.pipeline.building.crew import Job
from loopcost.pipeline.building.duplicates import Fate
from loopcost.pipeline.building.recipe import number_of
from loopcost.pipeline.building.shards import Packed, Text, as_digests, line_digest
from loopcost.pipeline.building.staging import Written
from loopcost.pipeline.building.workshop import Workshop
from loopcost.pipeline.building.writing import Order, rehearse, write_shard
from loopcost.pipeline.datasets import checking, sources
from loopcost.pipeline.datasets.dataset import Dataset
from loopcost.pipeline.datasets.manifest import Input, Manifest, Shard
from loopcost.pipeline.datasets.schema import table_schema

log = logging.getLogger(__name__)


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

    def job(self, workshop: Workshop) -> Job[Written]:
        order = workshop.order(number_of(self.name), self.shard.devices, [self.name, self.broken])
        return Job(partial(_rewrite, order, self), partial(rehearse, order), self)


def rewrite(workshop: Workshop, manifest: Manifest) -> list[Remains]:
    """Replaces damaged and outdated shards. Returns those whose records only logs can give."""
    remains = _damaged_or_outdated(workshop, manifest)
    if not remains:
        return []
    workshop.meter.total += sum(each.stored_bytes for each in remains)
    workshop.start(len(remains))
    results = workshop.write(each.job(workshop) for each in remains)
    successors = {}
    for old, written in zip(remains, results, strict=True):
        successors[old.name] = written
        if written.shard.counts["read"] < old.shard.counts["read"]:  # so read its logs again
            manifest.inputs |= dict.fromkeys(old.shard.spans, Input())
    shards = manifest.shards.items()
    manifest.shards = dict(successors.get(name, (name, shard)) for name, shard in shards)
    return [each for each in remains if "sources" in each.broken]


def _damaged_or_outdated(workshop: Workshop, manifest: Manifest) -> list[Remains]:
    dataset, broken = workshop.dataset, defaultdict[str, list[str]](list)
    for fault in checking.faults(dataset, manifest, workshop.change.listing):
        broken[fault.shard].append(fault.table)
        log.warning("Mending %s/%s/%s.parquet, which %s.", dataset, *fault)
    return [
        Remains(dataset, name, shard, broken[name])
        for name, shard in manifest.shards.items()
        if workshop.recipe.differs or name in broken
    ]


def _rewrite(order: Order, remains: Remains, text: Packed) -> Written:
    origins = None if "sources" in remains.broken else remains.origins()
    keys = remains.dataset.read("sources", remains.name, ["key"])["key"] if origins else []
    places = {row["key"]: row for row in origins.to_pylist()} if origins else {}
    rows = [places[key.as_py()] for key in keys]
    digests = as_digests(line_digest(row["file"], row["line"], row["key"].encode()) for row in rows)
    fates = np.full(len(rows), Fate.NEW, np.int8)
    return write_shard(order, digests, fates, text, remains.other_lines())
