"""Tables and progress bars."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from loopcost.aliases import Progress


def printable(text: str) -> str:
    """Keeps a terminal from obeying control codes in a user's text."""
    return text if text.isprintable() else repr(text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str | int | float]]) -> None:
    """Text is shown as it is, never read as markup or as a terminal's control codes."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def cell(value: str | int | float) -> Text:
        if isinstance(value, str):
            return Text(printable(value))
        return Text(f"{value:,}" if isinstance(value, int) else f"{value:.3f}", justify="right")

    table = Table(*header, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*map(cell, row))
    Console(width=1000).print(table)


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """On stderr, from the first report. Without a terminal it shows only where it ended."""
    import rich.progress
    from rich.console import Console

    bar = rich.progress.Progress(console=Console(stderr=True), redirect_stdout=False)
    task = bar.add_task(label)

    def report(done: int, total: int) -> None:
        bar.start()
        bar.update(task, completed=done, total=total)

    try:
        yield report
    finally:
        if bar.live.is_started:
            bar.stop()
