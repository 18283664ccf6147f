"""The spellings that the tables refer to by number."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from loopcost.extractors.ir.tables import Ints


@dataclass(frozen=True)
class Names:
    """Identifiers, strings and real numbers, as slices of one UTF-8 text."""

    text: bytes
    starts: Ints
    stops: Ints

    def __getitem__(self, name: int) -> str:
        return self.text[self.starts[name] : self.stops[name]].decode()

    def column(self, names: Ints) -> pa.Array:
        spellings, places = self._distinct(names)
        return pa.array(spellings, pa.string()).take(places)

    def classify(self, names: Ints, rule: Callable[[str], int]) -> Ints:
        spellings, places = self._distinct(names)
        return np.array(list(map(rule, spellings)), np.int64)[places]

    def _distinct(self, names: Ints) -> tuple[list[str], Ints]:
        """Each spelling once, and every name's place among them."""
        is_used = np.zeros(len(self.starts), bool)
        is_used[names] = True
        spans = zip(self.starts[is_used].tolist(), self.stops[is_used].tolist(), strict=True)
        spellings = [self.text[start:stop].decode() for start, stop in spans]
        return spellings, np.cumsum(is_used)[names] - 1
