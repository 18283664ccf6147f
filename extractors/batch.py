"""Texts to analysed batches of kernels: what every feature family starts from."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from loopcost.extractors.analysis import extents
from loopcost.extractors.analysis.accesses import analysis_work, find_accesses
from loopcost.extractors.analysis.allocations import (
    Allocations,
    Layouts,
    find_allocations,
    find_layouts,
)
from loopcost.extractors.analysis.compaction import compacted, used_elements
from loopcost.extractors.analysis.launches import Launches, find_launches
from loopcost.extractors.analysis.places import find_places
from loopcost.extractors.analysis.regions import Regions, find_regions
from loopcost.extractors.analysis.vectors import find_verdicts
from loopcost.extractors.cost.gen.results import AssemblyEstimate
from loopcost.extractors.devices import Target
from loopcost.extractors.frontends.dialects import Dialect, parse, recognise
from loopcost.extractors.frontends.parsed import Parsed, Problem
from loopcost.extractors.ir.kinds import Sizing
from loopcost.extractors.ir.limits import MAX_TEXT_BYTES, MAX_TOUCHES, MAX_VISITS
from loopcost.extractors.ir.tables import Ints, Table

BATCH_BYTES = 2 << 20
# Stands for the IR of a kernel that is known by its assembly alone.
ONLY_ASSEMBLY = b"@T.prim_func\ndef only_assembly():\n    pass\n"

T = TypeVar("T")


class Source(NamedTuple):
    """A kernel's UTF-8 text, and the values of its symbolic sizes.

    Cost estimates also need its `target`, and use the figures of its `assembly` if there are any.
    `scopes` gives buffers the memory scopes that the text leaves out.
    """

    text: bytes
    sizes: Mapping[str, int] = {}
    target: Target | None = None
    assembly: AssemblyEstimate | None = None
    scopes: Mapping[str, str] = {}
    dialect: Dialect | None = None

    def newlines(self) -> Ints:
        return np.flatnonzero(np.frombuffer(self.text, np.uint8) == ord("\n"))


class Batch:
    """Kernels as tables, with their analyses. `inputs` gives each kernel's place in the sources.

    `written` is what the texts say. In `tables`, buffers have the sizes that a compiler gives them.
    """

    def __init__(
        self, parsed: Parsed, accesses: Table, inputs: Ints, sources: Sequence[Source],
        dialects: Sequence[Dialect],
    ):  # fmt: skip
        self.written, self.names = parsed.tables, parsed.names
        self.accesses, self.inputs = accesses, inputs
        self.sources = [sources[number] for number in inputs.tolist()]
        self.dialects = [dialects[text] for text in self.written.kernels["text"][:-1].tolist()]
        sizes = [source.sizes for source in self.sources]
        self.given_symbols = extents.given_symbols(self.written, self.names, sizes)
        is_unknown = self.given_symbols == extents.UNKNOWN
        self.symbols = np.where(is_unknown, extents.DEFAULT_SIZE, self.given_symbols)
        self.tables, self.assumed_sizes = self.written, extents.resting_on(self.written, is_unknown)
        if (self.written.buffers["sizing"] != Sizing.DECLARED).any():
            self.tables, assumed = compacted(self.written, self.regions)
            self.assumed_sizes |= assumed
        self._shared: dict[Callable[..., Any], Any] = {}

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def dialect(self) -> Dialect:
        """Of a batch of one kernel."""
        return self.dialects[0]

    @cached_property
    def _written_lengths(self) -> tuple[extents.Lengths, extents.Lengths]:
        return extents.measure(self.written, self.symbols)

    @cached_property
    def _lengths(self) -> tuple[extents.Lengths, extents.Lengths]:
        if self.tables is self.written:
            return self._written_lengths
        return extents.measure(self.tables, self.symbols)

    @property
    def loop_lengths(self) -> extents.Lengths:
        return self._lengths[0]

    @property
    def dim_lengths(self) -> extents.Lengths:
        return self._lengths[1]

    @cached_property
    def bounds(self) -> extents.Bounds:
        """Of the text as written, for any value of a symbol that has none."""
        symbols = self.given_symbols
        is_exact = np.array_equal(self.symbols, symbols)
        lengths = self._written_lengths if is_exact else extents.measure(self.written, symbols)
        return extents.Bounds.of(symbols, *lengths)

    @cached_property
    def regions(self) -> Regions:
        t, bounds = self.written, extents.Bounds.of(self.symbols, *self._written_lengths)
        places = find_places(t, self.names, self.accesses, t.buffers["sizing"].copy())
        return find_regions(t, places, bounds, sizes_only=True)

    @cached_property
    def layouts(self) -> Layouts:
        return find_layouts(self.tables, self.dim_lengths.most)

    @cached_property
    def used_elements(self) -> Table:
        """For each buffer that is a storage, its size after resizing."""
        return used_elements(self.tables, self.regions, self.layouts, self.dim_lengths.most)

    @cached_property
    def used_allocations(self) -> Allocations:
        """What each launch would allocate after resizing."""
        elements = self.used_elements
        return find_allocations(self.tables, self.names, self.accesses, self.launches, elements)

    @cached_property
    def launches(self) -> Launches:
        return find_launches(self.tables, self.names, *self.loop_lengths)

    @cached_property
    def verdicts(self) -> Table:
        """For each loop, whether it can be vectorized."""
        return find_verdicts(self.written, self.names, self.accesses, self.bounds)

    def costed_as(self, others: Sequence[Source]) -> "Batch":
        """The same kernels, with the targets and the figures of assembly that `others` have."""
        twin = copy(self)
        twin.sources = [
            own._replace(target=other.target, assembly=other.assembly)
            for own, other in zip(self.sources, others, strict=True)
        ]
        twin._shared = {}
        return twin

    def shared(self, analysis: Callable[["Batch"], T]) -> T:
        """The result of `analysis`, computed once however many families ask."""
        if analysis not in self._shared:
            self._shared[analysis] = analysis(self)
        return cast(T, self._shared[analysis])


def read_batches(sources: Sequence[Source], problems: dict[int, Problem]) -> Iterator[Batch]:
    """The readable kernels in order, a bounded amount at a time. The rest go to `problems`."""
    _keep_freed_memory()
    sources = list(map(_without_bom, sources))
    group: list[int] = []
    size = 0
    for number, source in enumerate(sources):
        if len(source.text) > MAX_TEXT_BYTES:
            problems[number] = Problem(f"the text is longer than {MAX_TEXT_BYTES >> 20} MiB")
            continue
        if size >= BATCH_BYTES:
            yield from _read_group(sources, np.array(group), problems)
            group, size = [], 0
        group.append(number)
        size += len(source.text)
    if group:
        yield from _read_group(sources, np.array(group), problems)


@cache
def _keep_freed_memory() -> None:
    """glibc keeps twice the largest block that was ever freed, if that was under 32 MiB.

    Otherwise each batch returns its memory to the system, and the next faults on every page.
    """
    np.empty(31 << 20, np.uint8)


def _without_bom(source: Source) -> Source:
    if source.text.startswith(BOM_UTF8):
        return source._replace(text=source.text.removeprefix(BOM_UTF8))
    return source


def _read_group(
    sources: Sequence[Source], group: Ints, problems: dict[int, Problem]
) -> Iterator[Batch]:
    chosen = [sources[number] for number in group.tolist()]
    texts, scopes = [each.text for each in chosen], [each.scopes for each in chosen]
    dialects = [Dialect(s.dialect) if s.dialect else recognise(s.text) for s in chosen]
    parsed = parse(dialects, texts, scopes)
    problems |= {int(group[text]): problem for text, problem in parsed.problems.items()}
    inputs = group[parsed.tables.kernels["text"][:-1]]
    accesses = find_accesses(parsed.tables)
    touches, visits = analysis_work(parsed.tables, accesses)
    if len(inputs) == 0:
        return
    if touches.sum() <= MAX_TOUCHES and visits.max() <= MAX_VISITS:
        yield Batch(parsed, accesses, inputs, sources, dialects)
    elif len(inputs) == 1:
        problems[int(inputs[0])] = Problem(
            f"too large to analyse: counted once for each loop around them, its accesses and "
            f"variables exceed {MAX_TOUCHES:,} or their terms exceed {MAX_VISITS:,}"
        )
    else:
        del parsed, accesses
        for half in np.array_split(inputs, 2):
            yield from _read_group(sources, half, problems)
