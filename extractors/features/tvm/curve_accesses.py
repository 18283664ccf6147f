"""Which accesses AutoTVM draws curves for: one for each tensor, from the deepest axes."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from loopcost.extractors.arrays import Ints
from loopcost.extractors.batch import Batch
from loopcost.extractors.features.tvm.labels import access_labels, tensor_of, visiting_order
from loopcost.extractors.features.tvm.touches import find_touches

# Of several accesses to one tensor, TVM takes the first that its `unordered_map` yields. These are
# the sizes that libstdc++ gives such a map as it grows, and the constants of its string hash.
_BUCKET_COUNTS = (13, 29, 59, 127, 257, 541, 1109, 2357, 5087, 10273, 20753, 42043, 85229)
_MULTIPLIER, _SEED, _MASK = 0xC6A4A7935BD1E995, 0xC70F6907, 2**64 - 1


def sampled_accesses(batch: Batch) -> Ints:
    """The accesses, sorted by kernel and then by label."""
    found, labels = batch.shared(find_touches), batch.shared(access_labels)
    deepest = np.zeros(len(batch), np.int64)
    np.maximum.at(deepest, found.axes["kernel"], found.axes["depth"])
    order, kernel = batch.shared(visiting_order), batch.accesses["kernel"]
    depth = np.diff(found.starts)
    order = order[(depth == np.maximum(deepest, 1)[kernel])[order]]
    axis = found.touches["axis"][found.starts[order]]
    chosen: dict[tuple[int, str], int] = {}
    for accesses in np.split(order, np.flatnonzero(np.diff(axis)) + 1):
        by_label = {labels.spellings[labels.ranks[access]]: access for access in accesses}
        # The last axis wins, and within it the first in the map.
        for label in reversed(_map_order(by_label)):
            chosen[kernel[accesses[0]], tensor_of(label)] = by_label[label]
    picked = np.fromiter(chosen.values(), np.int64)
    return picked[np.lexsort((labels.ranks[picked], kernel[picked]))]


def _map_order(labels: Iterable[str]) -> list[str]:
    """The order in which a libstdc++ hash map yields these keys, inserted one after another.

    A key goes before the others of its bucket, and a new bucket goes before all others. Growing
    inserts the keys again in the order that they then have.
    """
    waiting, order = list(labels), list[str]()
    for count in (*_BUCKET_COUNTS, len(waiting)):
        buckets: dict[int, list[str]] = {}
        for label in order + waiting[len(order) : count]:
            buckets.setdefault(_string_hash(label) % count, []).append(label)
        order = [label for bucket in buckets.values() for label in bucket][::-1]
        if len(order) == len(waiting):
            break
    return order


@lru_cache(maxsize=4096)
def _string_hash(label: str) -> int:
    """MurmurHash64A."""
    data = label.encode()
    digest = _SEED ^ len(data) * _MULTIPLIER & _MASK
    for start in range(0, len(data), 8):
        word = int.from_bytes(data[start : start + 8], "little")
        if start + 8 <= len(data):
            word = _fold(word * _MULTIPLIER & _MASK) * _MULTIPLIER & _MASK
        digest = (digest ^ word) * _MULTIPLIER & _MASK
    return _fold(_fold(digest) * _MULTIPLIER & _MASK)


def _fold(value: int) -> int:
    return value ^ value >> 47
