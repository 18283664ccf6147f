"""What the steps of a build share: where shards go, who writes them, and how far it has come."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from loopcost.aliases import Progress
from loopcost.pipeline.building.change import Change
from loopcost.pipeline.building.crew import Crew, Job
from loopcost.pipeline.building.recipe import Recipe
from loopcost.pipeline.building.staging import Staging, Written
from loopcost.pipeline.building.writing import Order
from loopcost.pipeline.datasets.dataset import Dataset


@dataclass
class Meter:
    """In bytes as stored."""

    report: Progress
    total: int
    done: int = 0

    def advance(self, stored_bytes: int) -> None:
        self.done = min(self.done + stored_bytes, self.total)
        self.report(self.done, self.total)

    def finish(self) -> None:
        if self.done:
            self.advance(self.total)


@dataclass(frozen=True)
class Workshop:
    staging: Staging
    change: Change
    crew: Crew
    recipe: Recipe
    meter: Meter

    @property
    def dataset(self) -> Dataset:
        return self.staging.dataset

    def start(self, useful_workers: int) -> None:
        """Call it before any shard is ordered."""
        self.change.begin()
        self.crew.start(useful_workers)
        self.meter.advance(0)

    def order(self, number: int, devices: Sequence[str], content: Any) -> Order:
        name = self.recipe.shard_name(number, devices, content)
        return Order(self.staging, name, list(self.recipe.features), self.recipe.costing(devices))

    def write(self, jobs: Iterable[Job[Written]]) -> Iterator[Written]:
        for job, written in self.crew.run(jobs, ahead=2):
            self.meter.advance(job.text.stored_bytes)
            yield written
