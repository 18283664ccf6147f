"""Builds a dataset, or brings one up to date: rewrites, adds, compacts, and commits once.

This process reads and cuts the input. Workers then see each shard twice: once to hash its records,
so that duplicates can be settled here in the order of the input, and once to extract and write.
"""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, count, islice
from typing import Any, NamedTuple

from loopcost.errors import LoopcostError
from loopcost.pipeline import storage
from loopcost.pipeline.building import compaction
from loopcost.pipeline.building.change import Change
from loopcost.pipeline.building.crew import Crew, Job, guarded
from loopcost.pipeline.building.duplicates import Fate, Ledger
from loopcost.pipeline.building.recipe import Recipe, number_of
from loopcost.pipeline.building.rewriting import Remains, still_lost
from loopcost.pipeline.building.shards import Text, identify, pack
from loopcost.pipeline.building.staging import Staging, Written
from loopcost.pipeline.building.unread import Unread
from loopcost.pipeline.building.writing import Order, rehearse, write_shard
from loopcost.pipeline.clusters import Cluster
from loopcost.pipeline.datasets import checking
from loopcost.pipeline.datasets.dataset import Dataset
from loopcost.pipeline.datasets.manifest import Input, Manifest, Shard, total
from loopcost.pipeline.lease import Lease
from loopcost.pipeline.reading import Piece, Reader
from loopcost.pipeline.storage import Location

_BYTES_FOR_A_WORKER = 256 << 10  # of input as stored; less is not worth starting a process for

Progress = Callable[[int, int], None]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    """An `unattended` build gives even little work to workers. With `drop_lost`, it gives up the
    records of damaged files that the input does not hold."""

    cluster: Cluster = field(default_factory=Cluster)
    features: Sequence[str] | None = None
    device_files: Sequence[Location] = ()
    wait_seconds: float = 0
    unattended: bool = False
    drop_lost: bool = False


class Built(NamedTuple):
    """The counts of the dataset, and of the lines that this run read."""

    counts: dict[str, int]
    added: dict[str, int]


def build(reader: Reader, dataset: Dataset, options: Options, progress: Progress) -> Built:
    """`progress` is told the bytes done and in all. The reader's `failures` are left to judge."""
    with storage.guard(), ExitStack() as stack:
        if dataset.filesystem.isfile(dataset.root):
            raise LoopcostError(f"{dataset} is a file, but a dataset is a folder: choose another")
        lease = stack.enter_context(Lease(dataset.filesystem, dataset.root, options.wait_seconds))
        change = Change(dataset, lease, {file.name: file.size for file in reader.files})
        crew = Crew(options.cluster, stack, options.unattended or lease.follows_a_death)
        run = _Run(reader, Staging(dataset.latest(), lease.path), change, crew, options, progress)
        lost = run.rewrite()
        added = run.add()
        _refuse_loss(still_lost(lost, dataset.latest(), added), options.drop_lost)
        first_reject = _first_reject(dataset.latest(), added)
        run.compact(added)
        manifest = run.recipe.applied_to(run.manifest)
        if manifest.shards:
            change.commit(manifest)
            dataset.snapshot = manifest
    if first_reject:
        log.warning(
            "Some lines were rejected: see %s/rejects. The first is %s", dataset, first_reject
        )
    return Built(manifest.counts, total(added.values()))


class _Run:
    def __init__(
        self, reader: Reader, staging: Staging, change: Change, crew: Crew, options: Options,
        progress: Progress,
    ) -> None:  # fmt: skip
        self._reader, self._staging, self._change, self._crew = reader, staging, change, crew
        self.recipe = Recipe(change.before, options.features, options.device_files)
        before = change.before or Manifest({}, {})
        self.manifest = replace(before, inputs=dict(before.inputs), shards=dict(before.shards))
        self._progress, self._done = progress, 0
        self._input_bytes = sum(file.size for file in reader.files)
        self._total = self._input_bytes + sum(sum(view.values()) for view in change.views)

    def rewrite(self) -> list[Remains]:
        """Damaged and outdated shards. Returns those whose records only the logs can give."""
        dataset, shards = self._staging.dataset, self.manifest.shards
        broken = defaultdict[str, list[str]](list)
        for fault in checking.faults(dataset, self.manifest, self._change.listing):
            broken[fault.shard].append(fault.table)
            log.warning("Mending %s/%s/%s.parquet, which %s.", dataset, *fault)
        names = [name for name in shards if self.recipe.differs or name in broken]
        remains = [Remains(dataset, name, shards[name], broken[name]) for name in names]
        if remains:
            self._total += sum(each.stored_bytes for each in remains)
            self._start(len(remains))
            jobs = (
                each.job(
                    self._order(number_of(each.name), each.shard.devices, [each.name, each.broken])
                )
                for each in remains
            )
            written = dict(zip(names, self._write(jobs), strict=True))
            self.manifest.shards = dict(written.get(name, (name, shards[name])) for name in shards)
            for name, (_, shard) in written.items():
                if shard.counts["read"] < shards[name].counts["read"]:
                    self.manifest.inputs |= dict.fromkeys(shards[name].spans, Input())
        return [each for each in remains if "sources" in each.broken]

    def add(self) -> dict[str, Shard]:
        """First what unfinished runs set out to add, as much of it is done. Then the rest."""
        unread = Unread(self._reader, self.manifest.inputs, self._advance)
        added: dict[str, Shard] = {}
        for view in self._change.views:
            added |= self._add(unread.as_it_was(view), comes_again=True)
        added |= self._add(unread.pieces(), comes_again=False)
        self._reader.check_empty(may_be=bool(self._change.before))
        if self._done:
            self._advance(self._total)
        return added

    def compact(self, added: Collection[str]) -> None:
        """Only what earlier runs wrote, and only in a run that has work anyway."""
        earlier = {name: its for name, its in self.manifest.shards.items() if name not in added}
        if added and (groups := compaction.groups(earlier)):
            self._start(len(groups))
            orders = [self._order(min(map(number_of, group)), [], list(group)) for group in groups]
            tasks = [
                self._crew.pool.submit(guarded, compaction.merge, order, group)
                for order, group in zip(orders, groups, strict=True)
            ]
            merged = set(chain(*groups))
            kept = [pair for pair in self.manifest.shards.items() if pair[0] not in merged]
            both = chain(kept, (task.result() for task in tasks))
            self.manifest.shards = dict(sorted(both, key=lambda pair: number_of(pair[0])))

    def _add(self, pieces: Iterable[Piece], comes_again: bool) -> dict[str, Shard]:
        texts = pack(pieces, is_first_build=not self.manifest.shards)
        first = list(islice(texts, 2))
        if not first:
            return {}
        is_little = len(first) == 1 and self._change.before
        self._start(1 if is_little else max(2, self._input_bytes // _BYTES_FOR_A_WORKER))
        texts = chain(iter(first), texts)
        del first
        added = dict(self._write(self._jobs(texts, comes_again)))
        self.manifest.shards |= added
        return added

    def _jobs(self, texts: Iterable[Text], comes_again: bool) -> Iterator[Job[Written]]:
        ledger, numbers = (
            self._ledger,
            count(max(map(number_of, self.manifest.shards), default=-1) + 1),
        )
        hashing = (Job(identify, identify, self._crew.sendable(text)) for text in texts)
        for job, identities in self._crew.run(hashing, ahead=1):
            fates = ledger.judge(identities, comes_again)
            if (fates == Fate.COUNTED).all():
                self._advance(job.text.stored_bytes)
                continue
            content = hashlib.sha256(identities.lines.tobytes() + fates.tobytes()).hexdigest()
            order = self._order(next(numbers), identities.devices, content)
            task = partial(write_shard, order, identities.lines, fates)
            yield Job(task, partial(rehearse, order), job.text)

    @cached_property
    def _ledger(self) -> Ledger:
        return Ledger(self._staging.dataset, self.manifest.shards)

    def _start(self, useful: int) -> None:
        self._change.begin()
        self._crew.start(useful)
        self._advance(0)

    def _order(self, number: int, devices: Sequence[str], content: Any) -> Order:
        name = self.recipe.shard_name(number, devices, content)
        return Order(self._staging, name, list(self.recipe.features), self.recipe.costing(devices))

    def _write(self, jobs: Iterable[Job[Written]]) -> Iterator[Written]:
        for job, written in self._crew.run(jobs, ahead=2):
            self._advance(job.text.stored_bytes)
            yield written

    def _advance(self, stored_bytes: int) -> None:
        self._done = min(self._done + stored_bytes, self._total)
        self._progress(self._done, self._total)


def _refuse_loss(lost: Sequence[Remains], is_accepted: bool) -> None:
    if lost:
        logs = ", ".join(sorted({file for each in lost for file in each.shard.spans}))
        files = ", ".join(f"{each.dataset}/sources/{each.name}.parquet" for each in lost)
        cause = f"{files} cannot be mended, as the input lacks records that came from {logs}"
        if not is_accepted:
            raise LoopcostError(
                f"{cause}. The dataset is as it was. Restore the file, or give those logs as "
                "input, or give the records up with --drop-lost"
            )
        log.warning("%s. They are dropped.", cause)


def _first_reject(dataset: Dataset, added: dict[str, Shard]) -> str | None:
    for name, shard in added.items():
        if shard.counts["rejected"]:
            [row] = dataset.read("rejects", name, ["file", "line", "position", "reason"])[
                :1
            ].to_pylist()
            return "{file}:{line}: {position}: {reason}".format_map(row)
    return None
