"""Runs a command and measures all the processes that it starts."""

import os
import resource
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
    """A process inherits its parent's peak of memory, so a small one goes between."""
    command = [sys.executable, "-P", __file__, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | environment, check=False
    )
    if done.returncode:
        sys.exit(f"{done.stderr}failed: {' '.join(command)}")
    return Usage(*map(float, done.stdout.split()))


def loopcost(*arguments: str | Path, **environment: str) -> Usage:
    return python("-m", "loopcost", *arguments, **environment)


def disk_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


if __name__ == "__main__":
    start = time.perf_counter()
    status = subprocess.call([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(used.ru_utime + used.ru_stime, time.perf_counter() - start, used.ru_maxrss / 1024)
    sys.exit(status)
