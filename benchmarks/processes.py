"""Runs a command and measures all the processes that it starts."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Usage(NamedTuple):
    """`peak_mb` is the largest resident size that any one process reached."""

    cpu_seconds: float
    wall_seconds: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.wall_seconds:.1f} s, {self.cpu_seconds:.1f} s of CPU, {self.peak_mb:.0f} MB"


def python(*arguments: str | Path, **environment: str) -> Usage:
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=os.environ | environment
    ) as child:
        assert child.stderr
        messages = child.stderr.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{messages}failed: {' '.join(command)}")
    return Usage(
        usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1024
    )


def loopcost(*arguments: str | Path, **environment: str) -> Usage:
    return python("-m", "loopcost", *arguments, **environment)


def disk_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
