import json

import pytest

import loopcost
from tests.machine import measure

HELD_OUT = 21, 26  # by the hash of their names


class Site:
    """A folder with a job file and a log."""

    def __init__(self, folder):
        self.folder, self.file, self.models = folder, folder / "job.toml", folder / "models"
        self.log = folder / "logs/a.jsonl"
        self.log.parent.mkdir(parents=True)
        self.configure()

    def configure(self, top="", build="", train="", cluster="workers = 0"):
        self.file.write_text(
            f'inputs = "logs"\n{top}\n[build]\nfeatures = ["profile"]\n{build}\n'
            f"[train]\n{train}\n[cluster]\n{cluster}\n"
        )

    def append(self, lines):
        with self.log.open("a") as file:
            file.writelines((x if isinstance(x, str) else json.dumps(x)) + "\n" for x in lines)

    def run(self, **options):
        return loopcost.run(self.file, **options)

    def summaries(self):
        return [json.loads(p.read_text()) for p in sorted(self.models.glob("*/summary.json"))]

    def statuses(self):
        return [summary["status"] for summary in self.summaries()]

    def current(self):
        return (self.models / "current").read_text().strip()

    def files(self):
        return {p: p.is_file() and p.read_bytes() for p in self.folder.rglob("*")}


@pytest.fixture(scope="session")
def records(tmp_path_factory):
    """`misleading` ones follow another rule than those that are held out."""
    folder = tmp_path_factory.mktemp("records")
    return {
        "held_out": measure(folder, HELD_OUT),
        "first": measure(folder, (20, 22)),
        "more": measure(folder, (23, 24, 25)),
        "misleading": measure(folder, (17, 18, 19), best_threads=1024),
    }


@pytest.fixture
def site(tmp_path, records):
    site = Site(tmp_path / "site")
    site.append(records["held_out"] + records["first"])
    return site


@pytest.fixture
def no_charts(monkeypatch):
    """They would take most of a small run's time."""
    monkeypatch.setattr("loopcost.models.report.charts.svg", lambda *_, **__: "")
