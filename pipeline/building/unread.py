"""Finds the part of the input that a dataset has not read."""

import json
import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from loopcost.pipeline.datasets.manifest import Input, digest
from loopcost.pipeline.inputs import InputFile
from loopcost.pipeline.reading import CUT_OFF, JSON_FILE, Piece, Reader

_LONGEST_WORD = 12  # an error this near the end of a line may be a word or an escape cut short

View = Mapping[str, int]  # the size of each file when a run listed it

log = logging.getLogger(__name__)


@dataclass
class Unread:
    """It notes in `inputs` what it yields, and gives `skipped` the stored size of the rest."""

    reader: Reader
    inputs: dict[str, Input]
    skipped: Callable[[int], None]

    def pieces(self) -> Iterator[Piece]:
        for file in self.reader.files:
            yield from self._of(self.reader, file, is_present=True)

    def as_it_was(self, view: View) -> Iterator[Piece]:
        """What an earlier run saw of these logs, so that its shards come out the same again."""
        quiet = replace(self.reader)
        for file in self.reader.files:
            size = view.get(file.name, 0)
            if 0 < size < file.size and JSON_FILE.search(file.basename):
                yield from self._of(quiet, replace(file, size=size, tag=None), is_present=False)
            elif 0 < size == file.size:
                yield from self._of(quiet, file, is_present=False)

    def _of(self, reader: Reader, file: InputFile, is_present: bool) -> Iterator[Piece]:
        before, fingerprint = self.inputs.get(file.name, Input()), _fingerprint(reader, file)
        if fingerprint and fingerprint == before.fingerprint:
            self.skipped(file.size)
            return
        known, digests, lines, failures = set(before.pieces), [], 0, len(reader.failures)
        for piece in reader.pieces_of(file):
            if piece.damage == CUT_OFF:
                piece = replace(piece, damage=None)
            if piece.lines and _is_being_written(piece.lines[-1], is_present):
                piece, fingerprint = replace(piece, lines=piece.lines[:-1]), None
                if is_present:
                    number = piece.first_line + len(piece.lines)
                    log.warning(
                        "%s:%d has no end yet, and is left for next time.", file.name, number
                    )
            digests.append(piece.digest())
            lines = piece.first_line + len(piece.lines) - 1
            new = None if digests[-1] in known else _appended(piece, before, known)
            if new and (new.lines or new.damage):
                yield new
            else:
                self.skipped(piece.stored_bytes)
        if digests:
            is_whole = len(reader.failures) == failures
            self.inputs[file.name] = Input(fingerprint if is_whole else None, lines, digests)


def _fingerprint(reader: Reader, file: InputFile) -> str | None:
    try:
        content = file.fingerprint()
    except OSError:  # reading will say so
        return None
    return content and digest([content, reader.defaults, reader.device])


def _appended(piece: Piece, before: Input, known: set[str]) -> Piece:
    """Without the lines that ended the file last time, if they are still the same."""
    old = before.lines - piece.first_line + 1
    if 0 < old <= len(piece.lines):
        head, rest = piece.split(old)
        if head.digest() in known:
            return rest
    return piece


def _is_being_written(line: bytes, is_the_end: bool) -> bool:
    """Many editors leave out the last line feed, so only the start of a record counts."""
    if line.endswith(b"\n"):
        return False
    text = line.decode(errors="ignore").strip()
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        may_go_on = error.msg.startswith("Unterminated") or (
            error.msg != "Extra data" and len(text) - error.pos < _LONGEST_WORD
        )
        return not is_the_end or (text.startswith("{") and may_go_on)
    except (RecursionError, ValueError):
        return False
    return False
