"""What a feature family is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from loopcost.extractors.batch import Batch
from loopcost.extractors.ir.tables import Ints, Table

LARGEST = 1e37  # fits a float32


@dataclass(frozen=True)
class Column:
    name: str
    unit: str
    meaning: str
    type: pa.DataType = field(default_factory=pa.float32)


class Rows(NamedTuple):
    """A family's part of one table: the kernel that each row is about, and an array a column."""

    kernels: Ints
    columns: Sequence[Any]


def as_columns(matrix: Table) -> list[pa.Array]:
    """A column for each row. Slicing one Arrow array is far quicker than converting hundreds."""
    whole, length = pa.array(matrix.ravel()), matrix.shape[1]
    return [whole.slice(row * length, length) for row in range(len(matrix))]


@dataclass(frozen=True)
class Family:
    """`columns` and the result of `extract` are keyed by table, and agree in order.

    In `kernels` there is one row for each kernel. Raise `version` whenever a value changes.
    """

    name: str
    version: int
    columns: Mapping[str, Sequence[Column]]
    extract: Callable[[Batch], Mapping[str, Rows]]
    settings: Mapping[str, int] = field(default_factory=dict)
