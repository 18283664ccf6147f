"""Judges the share of rejects among the lines that have come since the last judgement.

Over the whole dataset, a bad night would vanish among good ones, or else block all that follow.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

from loopcost.pipeline.datasets.manifest import COUNTS
from loopcost.pipeline.jobs.history import Counts, State


@dataclass(frozen=True)
class Judgement:
    """`lines` counts those judged. Until more come, they are those that were last refused."""

    totals: Counts
    lines: Counts
    most: float

    @classmethod
    def of(cls, totals: Counts, state: State, most: float) -> Self:
        lines: Counts = {name: totals[name] - state.judged.get(name, 0) for name in COUNTS}
        if min(lines.values()) < 0:  # the dataset has been replaced
            lines = totals
        elif not lines["read"] and state.refused:
            lines = state.refused
        return cls(totals, lines, most)

    @property
    def fraction(self) -> float:
        return self.lines["rejected"] / max(self.lines["read"], 1)

    @property
    def is_refused(self) -> bool:
        return self.fraction > self.most

    def after(self, state: State) -> State:
        return replace(state, judged=self.totals, refused=self.lines if self.is_refused else {})

    def figures(self) -> dict[str, Any]:
        return {**self.lines, "reject_fraction": self.fraction, "max_reject_fraction": self.most}

    def __str__(self) -> str:
        return (
            f"{self.lines['rejected']:,} of {self.lines['read']:,} lines were rejected "
            f"({self.fraction:.2%}), and build.max_reject_fraction allows {self.most:.2%}"
        )

    def complaint(self, dataset: str) -> str:
        return (
            f"too many rejects: {self}. See {dataset}/rejects. The other lines are in the dataset, "
            "but no model is trained until later lines pass, or the limit is raised"
        )
