"""Tells whether the logs gave back the records of shards that have lost their `sources`."""

import logging
from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from loopcost.errors import LoopcostError
from loopcost.pipeline.building.rewriting import Remains
from loopcost.pipeline.datasets.manifest import checksum
from loopcost.pipeline.datasets.schema import table_schema

log = logging.getLogger(__name__)


def still_lost(lost: Sequence[Remains], added: Iterable[str]) -> list[Remains]:
    """Those of the `lost` whose records are not all in the shards that were `added`."""
    if not lost:
        return []
    tables = (lost[0].dataset.read("lines", name) for name in added)
    lines = pa.concat_tables([table_schema("lines", ()).empty_table(), *tables])
    kept = set(lines.filter(pc.field("outcome") == "kept")["key"].to_pylist())
    missing, keyless = [], []
    for each in lost:
        if (origins := each.origins()) is None:
            keyless.append(each)
            continue
        keys = set(origins["key"].to_pylist())
        if not keys <= kept:
            missing.append(each)
        kept -= keys
    if _are_back(keyless, lines, kept):  # together, as their spans may overlap
        return missing
    return missing + [each for each in keyless if not _are_back([each], lines, kept)]


def refuse(lost: Sequence[Remains], is_accepted: bool) -> None:
    logs = ", ".join(sorted({file for each in lost for file in each.shard.spans}))
    files = ", ".join(f"{each.dataset}/sources/{each.name}.parquet" for each in lost)
    cause = f"{files} cannot be mended, as the input lacks records that came from {logs}"
    if not is_accepted:
        raise LoopcostError(
            f"{cause}. The dataset is as it was. Restore the file, or give those logs as "
            "input, or give the records up with --drop-lost"
        )
    log.warning("%s. They are dropped.", cause)


def _are_back(keyless: Sequence[Remains], lines: pa.Table, kept: set[str]) -> bool:
    """Only their places and checksums are known. A copy of a log may have given a record first."""
    within = (lines["key"].filter(_is_within(each.shard.spans, lines)) for each in keyless)
    found = kept & {key for keys in within for key in keys.to_pylist()}
    return checksum(found) == checksum(each.shard.keys for each in keyless)


def _is_within(spans: Mapping[str, list[int]], places: pa.Table) -> pa.ChunkedArray:
    """Null for a file that has no span."""
    span = pc.index_in(places["file"], pa.array(spans, pa.string()))
    bounds = pa.array(spans.values(), pa.list_(pa.int64())).take(span)
    first, last = pc.list_element(bounds, 0), pc.list_element(bounds, 1)
    return pc.and_(pc.less_equal(first, places["line"]), pc.less_equal(places["line"], last))
