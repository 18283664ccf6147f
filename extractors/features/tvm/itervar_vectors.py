"""Itervar features in AutoTVM's own two layouts, whose length differs from kernel to kernel."""

from typing import Any

import numpy as np

from loopcost.extractors.batch import Batch
from loopcost.extractors.features.tvm.itervar import axis_names, touches_by_axis
from loopcost.extractors.features.tvm.labels import access_labels
from loopcost.extractors.features.tvm.scale import Floats, signed_log
from loopcost.extractors.features.tvm.touches import find_touches
from loopcost.extractors.ir.kinds import Loop
from loopcost.extractors.ir.tables import Table

Named = list[list[list[Any]]]

_ARITHMETIC = 4 + len(Loop)  # where the three operation counts start in an axis's values


def _values(batch: Batch, figures: Table, log_scale: bool) -> tuple[Table, Table]:
    """A row of values for each axis, and one for each touch, in the named form's precision."""
    axes = batch.shared(find_touches).axes
    scale = signed_log if log_scale else np.asarray
    per_axis = [
        scale(axes["length"]),
        axes["depth"],
        scale(axes["topdown"]),
        scale(axes["bottomup"]),
    ]
    per_axis += [axes["kind"] == kind for kind in Loop]
    per_axis += [scale(axes[field]) for field in ("add", "mul", "div")]
    per_touch = list(figures)
    per_touch.insert(1, np.full(figures.shape[1], -1))  # TVM's `mod`, which it never sets
    return np.stack(per_axis, 1, dtype=np.float64), scale(np.stack(per_touch, 1)).astype(np.float64)


def _first_axes(batch: Batch) -> Table:
    return np.searchsorted(batch.shared(find_touches).axes["kernel"], np.arange(len(batch) + 1))


def flattened(batch: Batch, log_scale: bool) -> list[Floats]:
    """For each kernel, every axis's values followed by those of its touches."""
    starts, _, figures = touches_by_axis(batch)
    per_axis, per_touch = _values(batch, figures, log_scale)
    axis_width, touch_width = per_axis.shape[1], per_touch.shape[1]
    offsets = np.arange(len(starts)) * axis_width + starts * touch_width
    is_axis = np.zeros(offsets[-1], bool)
    is_axis[offsets[:-1, None] + np.arange(axis_width)] = True
    flat = np.empty(offsets[-1], np.float32)
    flat[is_axis], flat[~is_axis] = per_axis.ravel(), per_touch.ravel()
    return np.split(flat, offsets[_first_axes(batch)[1:-1]])


def named(batch: Batch, log_scale: bool) -> list[Named]:
    """For each kernel and axis: rows `_itervar_`, `_attr_` and `_arith_`, then one an access."""
    starts, ranks, figures = touches_by_axis(batch)
    per_axis, per_touch = (values.tolist() for values in _values(batch, figures, log_scale))
    labels = batch.shared(access_labels)
    rows = [[labels.spellings[rank], *row] for rank, row in zip(ranks, per_touch, strict=True)]
    axes = [
        [
            ["_itervar_", name],
            ["_attr_", row[0], int(row[1]), row[2], row[3], *map(int, row[4:_ARITHMETIC])],
            ["_arith_", *row[_ARITHMETIC:]],
            *rows[starts[axis] : starts[axis + 1]],
        ]
        for axis, (name, row) in enumerate(
            zip(axis_names(batch).to_pylist(), per_axis, strict=True)
        )
    ]
    firsts = _first_axes(batch)
    return [axes[firsts[kernel] : firsts[kernel + 1]] for kernel in range(len(batch))]
