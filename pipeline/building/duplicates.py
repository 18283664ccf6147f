"""Decides, in the order of the input, which lines are new to a dataset."""

from collections.abc import Iterable
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from loopcost.pipeline.building.shards import Digests, Identities, as_digests
from loopcost.pipeline.datasets.dataset import Dataset


class Fate(IntEnum):
    NEW = 0
    DUPLICATE = 1  # an earlier line has the same key
    STORED = 2  # a duplicate too, of a record that is known to be readable
    COUNTED = 3  # an earlier run read this very line


class DigestSet:
    """16 bytes a member, where a Python set takes 100: sorted runs, merged as they grow."""

    def __init__(self) -> None:
        self._runs: list[Digests] = []

    def add(self, digests: Digests) -> None:
        while self._runs and len(self._runs[-1]) <= 2 * len(digests):
            digests = np.concatenate([self._runs.pop(), digests])
        if len(digests):
            self._runs.append(np.sort(digests, kind="stable"))

    def contains(self, digests: Digests) -> NDArray[np.bool_]:
        found = np.zeros(len(digests), bool)
        for run in self._runs:
            found |= run.take(np.searchsorted(run, digests), mode="clip") == digests
        return found


class Ledger:
    def __init__(self, dataset: Dataset, shards: Iterable[str]) -> None:
        self._dataset, self._shards = dataset, list(shards)
        self._lines, self._stored = DigestSet(), DigestSet()
        self._keys, self._orphans = DigestSet(), DigestSet()
        for shard in self._shards:
            lines = dataset.read("lines", shard, ["outcome", "key", "digest"])
            self._lines.add(as_digests(lines["digest"].to_pylist()))
            self._stored.add(_keys(lines.filter(pc.field("outcome") == "kept")))

    def admit_orphans(self) -> set[str]:
        """Lets a duplicate be kept if its record is lost. Returns the files that had such lines."""
        files = set()
        for shard in self._shards:
            lines = self._dataset.read("lines", shard).filter(pc.field("outcome") == "duplicate")
            orphans = lines.filter(~self._stored.contains(_keys(lines)))
            self._orphans.add(as_digests(orphans["digest"].to_pylist()))
            files.update(orphans["file"].to_pylist())
        return files

    def judge(self, identities: Identities, comes_again: bool) -> NDArray[np.int8]:
        """The fate of each line of the next shard, which in this run perhaps `comes_again`."""
        counted = self._lines.contains(identities.lines)
        if comes_again:
            self._lines.add(identities.lines[~counted])
        stored = identities.has_key & self._stored.contains(identities.keys)
        is_open = ~counted | self._orphans.contains(identities.lines)
        candidates = np.flatnonzero(identities.has_key & is_open & ~stored)
        keys, firsts = np.unique(identities.keys[candidates], return_index=True)
        unseen = ~self._keys.contains(keys)
        self._keys.add(keys[unseen])
        fates = np.select([counted, stored], [Fate.COUNTED, Fate.STORED], Fate.NEW).astype(np.int8)
        fates[identities.has_key & (fates == Fate.NEW)] = Fate.DUPLICATE
        fates[candidates[firsts[unseen]]] = Fate.NEW
        return fates


def _keys(lines: pa.Table) -> Digests:
    return as_digests([bytes.fromhex("".join(lines["key"].to_pylist()))])
