"""Which front end reads a text."""

import gc
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from enum import StrEnum
from importlib import import_module

import numpy as np

from loopcost.extractors.frontends.merging import merged
from loopcost.extractors.frontends.parsed import Parsed, problem_at
from loopcost.extractors.frontends.tir import driver
from loopcost.extractors.ir.flatten import Flattener
from loopcost.extractors.ir.limits import Unreadable, deep_recursion


class Dialect(StrEnum):
    """Each names its package. Those that are read into trees have `read(text, scopes)`."""

    TIR = "tir"
    MLIR = "mlir"
    CINN = "cinn"


_BY_NAME = {dialect.value: dialect for dialect in Dialect}
# Prose in a docstring may come before this, and look like any dialect.
_DECORATOR = re.compile(rb"^[ \t]*(?P<tir>@[\w.]+\.(?:prim_func|ir_module))", re.MULTILINE)
# Otherwise the first line that only one dialect could hold decides.
_SIGNS = re.compile(
    rb"""^[ \t]*(?:
        (?P<tir> @[A-Z] | def\ | class\ )
      | (?P<mlir> %[\w$.-] | [\#!][\w$.]+\ ?=\ ?(?:affine_|loc\(|[\#!]|memref<) | module\b
          | "?(?:builtin|func|gpu|affine|scf|memref|linalg|llvm|vector)\.[a-z_]+ )
      | (?P<cinn> function\ | Module\ | Expr\ \d | Schedule(?:Block)?\ ?\( | \{(?![ \t]*")
          | (?:u?int|b?float)\d+\ \w+\ =
          | (?:\w+(?:\[[\w. ]*\])?\ )?(?:poly_)?for\ ?\( | if\ ?\( | alloc\( | [\w.]+\[ )
    )""",
    re.MULTILINE | re.VERBOSE,
)


def recognise(text: bytes) -> Dialect:
    """A text with no sign of any goes to TVMScript's parser, which says what it lacks."""
    return _evident(text) or Dialect.TIR


def _evident(text: bytes) -> Dialect | None:
    found = _DECORATOR.search(text) or _SIGNS.search(text)
    return _BY_NAME[found.lastgroup] if found and found.lastgroup else None


def parse(
    dialects: Sequence[Dialect], texts: Sequence[bytes], scopes: Sequence[Mapping[str, str]]
) -> Parsed:
    """Read UTF-8 texts, each no longer than `MAX_TEXT_BYTES`."""
    is_script = np.array([dialect == Dialect.TIR for dialect in dialects])
    scripts, others = np.flatnonzero(is_script), np.flatnonzero(~is_script)
    if not len(others):
        parsed = driver.parse(texts)
    else:
        parsed = _parse_trees([(dialects[n], texts[n], scopes[n]) for n in others.tolist()])
        if len(scripts):
            compiled = driver.parse([texts[n] for n in scripts.tolist()])
            parsed = merged([compiled, parsed], [scripts, others])
    for number, problem in parsed.problems.items():
        if (evident := _evident(texts[number])) not in (None, dialects[number]):
            hint = f"`dialect` is {dialects[number]}, but the text looks like {evident}"
            parsed.problems[number] = replace(problem, reason=f"{problem.reason}; {hint}")
    return parsed


@contextmanager
def _no_collection() -> Iterator[None]:
    """A growing tree is not garbage, and searching it again and again makes large ones slow."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _parse_trees(sources: Sequence[tuple[Dialect, bytes, Mapping[str, str]]]) -> Parsed:
    flattener, problems = Flattener(), {}
    for number, (dialect, text, scopes) in enumerate(sources):
        front_end = import_module(f"{__package__}.{dialect}")  # slow to import, and seldom needed
        try:
            with deep_recursion(), _no_collection():
                flattener.add(front_end.read(text, scopes), number, len(text))
        except Unreadable as error:
            problems[number] = problem_at(text, error.position, error.reason)
    return Parsed(*flattener.finish(), problems)
