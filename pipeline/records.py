"""The record format: one line of JSON to a checked record, or to the reason why it is none."""

import hashlib
import json
import math
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from loopcost.extractors.frontends.dialects import Dialect
from loopcost.extractors.frontends.gen import is_assembly
from loopcost.pipeline.fields import FIELDS
from loopcost.pipeline.reading import Piece

MAX_JSON_DEPTH = 100
FAILURE_SECONDS = 1e9  # what AutoTVM logs for a failed trial; Ansor and MetaSchedule log 1e10

_REQUIRED = ("ir", "workload", "device")
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False)
_WORD = re.compile(r"\w+")


class BadRecord(Exception):
    def __init__(self, reason: str, position: str) -> None:
        self.reason, self.position = reason, position


@dataclass(slots=True)
class Record:
    """`fields` is everything but `ir`, as canonical JSON. `key` is the hash of both.

    `assembly` is the `asm` field, or the IR itself if that `is_assembly`.
    """

    key: str
    id: str
    workload: str
    operator: str
    device: str
    runtimes: list[float]
    seconds: float | None
    status: str
    error: str | None
    timestamp: datetime | None
    ir: bytes
    sizes: Mapping[str, int]
    scopes: Mapping[str, str]
    dialect: Dialect | None
    is_assembly: bool
    assembly: str | None
    fields: str


@dataclass(slots=True)
class Line:
    """A line of input that is not blank. It has a record, or a reason and a position."""

    file: str
    number: int
    text: bytes
    record: Record | None = None
    reason: str = ""
    position: str = ""

    def reject(self, reason: str, position: str) -> None:
        self.record, self.reason, self.position = None, reason, position

    def complaint(self) -> str:
        return f"{self.file}:{self.number}: {self.position}: {self.reason}"


def decode(pieces: Iterable[Piece]) -> Iterator[Line]:
    for piece in pieces:
        yield from _decode_piece(piece)


def _decode_piece(piece: Piece) -> Iterator[Line]:
    for number, text in enumerate(piece.lines, piece.first_line):
        if text.isspace():
            continue
        try:
            if number in piece.fatal:
                raise BadRecord(piece.fatal[number], "column 1")
            yield Line(piece.file, number, text, to_record(_load(text), piece.defaults))
        except BadRecord as bad:
            yield Line(piece.file, number, text, None, bad.reason, bad.position)
    if piece.damage:
        yield Line(piece.file, piece.last_line, b"", None, piece.damage, "column 1")


def _load(text: bytes) -> Any:
    try:
        return json.loads(text.removeprefix(BOM_UTF8).decode())
    except UnicodeDecodeError as error:
        raise BadRecord("not UTF-8; save the file as UTF-8", f"column {error.start + 1}") from None
    except json.JSONDecodeError as error:
        cause = error.msg
        if cause == "Extra data" or text.lstrip().startswith(b"["):
            cause += "; give each record one line, ended by a line feed, with no array around them"
        raise BadRecord(f"not JSON: {cause}", f"column {error.pos + 1}") from None
    except RecursionError:
        raise _too_deep() from None
    except ValueError:
        raise BadRecord("a number has too many digits", "column 1") from None


def to_record(value: Any, defaults: Mapping[str, Mapping[str, Any]] = {}) -> Record:
    """`defaults` add to `sizes` and `scopes` the names that the text holds and they lack."""
    if not isinstance(value, Mapping):
        raise BadRecord("not a JSON object; give each record a line of its own", "column 1")
    given = _with_standard_names(value)
    for name, entries in defaults.items():
        _complete(given, name, entries)
    checked = {}
    for name, check in FIELDS.items():
        item = given.get(name)
        if item is not None and item != "":
            try:
                checked[name] = check(item)
            except ValueError as error:
                cause = "is not valid UTF-8" if isinstance(error, UnicodeError) else error
                raise BadRecord(f"'{name}' {cause}", f"field {name}") from None
        elif name in _REQUIRED:
            raise BadRecord(f"the field '{name}' is missing or empty", f"field {name}")
    text = given.pop("ir")
    is_gen = checked["dialect"] == "gen" if "dialect" in checked else is_assembly(text)
    fields = _canonical(given)
    key = hashlib.sha256(fields.encode() + checked["ir"]).hexdigest()[:32]
    runtimes, error_text = checked.get("runtimes", []), checked.get("error")
    if max(runtimes, default=0) >= FAILURE_SECONDS:
        runtimes, error_text = [], error_text or "the runtime is a tuner's mark of failure"
    seconds = None if error_text or not any(runtimes) else math.fsum(runtimes) / len(runtimes)
    leading_word = _WORD.search(checked["workload"])
    return Record(
        key=key,
        id=checked.get("id", key),
        workload=checked["workload"],
        operator=checked.get("operator") or (leading_word or [checked["workload"]])[0],
        device=checked["device"],
        runtimes=runtimes,
        seconds=seconds or None,
        status="failed" if error_text else "measured" if seconds else "unmeasured",
        error=error_text,
        timestamp=checked.get("timestamp"),
        ir=checked["ir"],
        sizes=checked.get("sizes", {}),
        scopes=checked.get("scopes", {}),
        dialect=None if is_gen or "dialect" not in checked else Dialect(checked["dialect"]),
        is_assembly=is_gen,
        assembly=text if is_gen else checked.get("asm"),
        fields=fields,
    )


def _with_standard_names(value: Mapping[Any, Any]) -> dict[str, Any]:
    if value.keys() <= FIELDS.keys():
        return dict(value)
    given = {}
    for name, item in value.items():
        standard = name if name in FIELDS else str(name).strip().lower()
        given[standard if standard in FIELDS and standard not in value else name] = item
    return given


def _complete(given: dict[str, Any], field: str, entries: Mapping[str, Any]) -> None:
    own, text = given.get(field) or {}, given.get("ir")
    if isinstance(own, Mapping) and isinstance(text, str):
        words = {name: re.escape(name.strip("%_").split(".")[0]) for name in entries}
        found = {
            n: entries[n]
            for n, word in words.items()
            if re.search(rf"(?<![^\W_]){word}(?![^\W_])", text)
        }
        given |= {field: found | dict(own)} if found else {}


def _canonical(fields: dict[str, Any]) -> str:
    try:
        text = _CANONICAL.encode(fields)
    except RecursionError:
        raise _too_deep() from None
    except (TypeError, ValueError) as error:
        raise BadRecord(f"not JSON: {error}", "column 1") from None
    if text.count("[") + text.count("{") > MAX_JSON_DEPTH:
        level: list[Any] = [fields]
        for _ in range(MAX_JSON_DEPTH):
            inside = (item.values() if isinstance(item, dict) else item for item in level)
            level = [item for items in inside for item in items if isinstance(item, dict | list)]
        if level:
            raise _too_deep()
    return text


def _too_deep() -> BadRecord:
    return BadRecord(f"the JSON is nested more than {MAX_JSON_DEPTH} deep", "column 1")
