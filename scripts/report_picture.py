"""Takes the README's picture: the packaged model's report on the corpus's test side.

Run by `make report-picture`. It needs Chromium.
"""

import os
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

import loopcost
from benchmarks.corpus import write_side

FLAGS = "headless hide-scrollbars disable-gpu disable-quic no-first-run disable-sync"
FLAGS += " disable-background-networking disable-component-update user-data-dir=profile"
FLAGS += " window-size=1120,916 force-device-scale-factor=1.5 screenshot=top.png"
COLOURS = 128  # a palette makes the file a third of the size


def main(corpus: Path, out: Path) -> None:
    """It works in the current folder."""
    records = write_side(corpus / "cuda", corpus / "labels.csv", "test", Path("test.jsonl"))
    loopcost.build(records, "v100-and-k80", features=["cost", "profile"])
    loopcost.evaluate("default", "v100-and-k80", report="report.html")
    flags = FLAGS.split() + ["no-sandbox"] * (os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags), Path("report.html").resolve().as_uri()]
    subprocess.run(command, check=True, capture_output=True)
    Image.open("top.png").convert("RGB").quantize(COLOURS).save(out, optimize=True)


if __name__ == "__main__":
    shared, picture = (Path(argument).resolve() for argument in sys.argv[1:])
    with TemporaryDirectory() as folder, chdir(folder):
        main(shared / "corpus", picture)
