import json

import polars as pl

import loopcost
from loopcost.pipeline.datasets.schema import TABLES


def append(log, lines):
    with log.open("a") as file:
        file.writelines((x if isinstance(x, str) else json.dumps(x)) + "\n" for x in lines)


def assert_same_tables(one, other, in_order=True):
    """`one` is read by a glob, so that a file too many shows."""
    for table in TABLES:
        ours, theirs = pl.read_parquet(f"{one}/{table}/**/*.parquet"), loopcost.load(other, table)
        theirs = theirs.drop("throughput", strict=False)
        if not in_order:
            order = [name for name in ("file", "line", "key", "position") if name in ours.columns]
            ours, theirs = ours.sort(order), theirs.sort(order)
        assert ours.equals(theirs), table
    assert loopcost.info(one) == loopcost.info(other)
    assert loopcost.verify(one)["damage"] == []
    assert not loopcost.verify(one)["unfinished"]


def stamps(folder, pattern="*/*.parquet"):
    return {path: path.stat().st_mtime_ns for path in folder.glob(pattern)}
