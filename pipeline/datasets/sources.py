"""Gives back the records of a dataset, with no need of its logs."""

import json

import pyarrow as pa
import pyarrow.compute as pc

from loopcost.pipeline.datasets.dataset import Dataset
from loopcost.pipeline.reading import Piece
from loopcost.pipeline.records import Line, decode

ORIGIN_COLUMNS = ["file", "line", "key"]


def origins(dataset: Dataset, shard: str, table: str = "lines") -> pa.Table:
    """The file, line and key of each record. `sources` knows no place but its own."""
    if table == "sources":
        keys = dataset.read(table, shard, ["key"])["key"]
        files = [f"{dataset}/{table}/{shard}.parquet"] * len(keys)
        return pa.table([files, range(1, len(keys) + 1), keys], ORIGIN_COLUMNS)
    if table == "kernels":
        return dataset.read(table, shard, ORIGIN_COLUMNS)
    lines = dataset.read(table, shard, [*ORIGIN_COLUMNS, "outcome"])
    return lines.filter(pc.field("outcome") == "kept").select(ORIGIN_COLUMNS)


def kept_pieces(dataset: Dataset, shard: str, places: pa.Table) -> list[Piece]:
    """A piece for each record, at its place in `origins`."""
    sources = dataset.read("sources", shard).to_pydict()
    place_of = {row["key"]: (row["file"], row["line"]) for row in places.to_pylist()}
    return [
        Piece(*place_of[key], [f'{fields[:-1]},"ir":{json.dumps(ir)}}}'.encode()], None, 0, {})
        for key, ir, fields in zip(sources["key"], sources["ir"], sources["fields"], strict=True)
    ]


def kept_lines(dataset: Dataset, shard: str) -> list[Line]:
    """In the order of `kernels`."""
    return list(decode(kept_pieces(dataset, shard, origins(dataset, shard))))
