"""Tells whether the logs gave back the records of shards that have lost their `sources`."""

import logging
from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from loopcost.errors import LoopcostError
from loopcost.pipeline.building.rewriting import Remains
from loopcost.pipeline.datasets import sources
from loopcost.pipeline.datasets.manifest import checksum
from loopcost.pipeline.datasets.schema import table_schema

log = logging.getLogger(__name__)


def still_lost(lost: Sequence[Remains], added: Iterable[str]) -> list[Remains]:
    """Those of the `lost` whose records are not all in the shards that were `added`."""
    if not lost:
        return []
    empty = table_schema("lines", ()).empty_table().select(sources.ORIGIN_COLUMNS)
    found = pa.concat_tables([empty, *(sources.origins(lost[0].dataset, name) for name in added)])
    return [each for each in lost if checksum(_keys_among(each, found)) != each.shard.keys]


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


def _keys_among(remains: Remains, found: pa.Table) -> list[str]:
    """By key if the shard still has its keys, since a log may have moved. Otherwise by place."""
    if (origins := remains.origins()) is not None:
        is_its = pc.is_in(found["key"], origins["key"].combine_chunks())
    else:
        is_its = _is_within(remains.shard.spans, found)
    return found["key"].filter(is_its).to_pylist()


def _is_within(spans: Mapping[str, list[int]], places: pa.Table) -> pa.ChunkedArray:
    """Null for a file that has no span."""
    span = pc.index_in(places["file"], pa.array(spans, pa.string()))
    bounds = pa.array(spans.values(), pa.list_(pa.int64())).take(span)
    first, last = pc.list_element(bounds, 0), pc.list_element(bounds, 1)
    return pc.and_(pc.less_equal(first, places["line"]), pc.less_equal(places["line"], last))
