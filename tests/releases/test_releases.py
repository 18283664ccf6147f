"""What each release wrote still opens, whole, and its models still predict the same."""

import json
import shutil
from importlib.metadata import version
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import loopcost
from tests.support import record, write_lines

RELEASES = sorted(Path(__file__).parent.glob("[0-9]*"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "release")


def test_this_version_has_a_fixture():
    assert version("loopcost") in [folder.name for folder in RELEASES], "run `make release-fixture`"


def test_the_dataset_opens_whole(release):
    dataset = release / "dataset"
    counts = json.loads((dataset / "manifest.json").read_text())["counts"]
    assert counts.items() <= loopcost.info(dataset).items()
    assert loopcost.verify(dataset)["ok"]
    for table in {file.parent for file in dataset.glob("*/*.parquet")}:
        stored = pl.read_parquet(table)
        assert len(stored) > 0
        assert loopcost.load(dataset, table.name, columns=stored.columns).equals(stored)


def test_the_dataset_knows_its_records_and_takes_more(release):
    before = loopcost.info(release / "dataset")
    logs = [release / "records.jsonl.zst", write_lines(release / "more.jsonl", [record(9)])]
    assert loopcost.build(logs, release / "dataset")["kept"] == before["kept"] + 1
    assert loopcost.verify(release / "dataset")["ok"]


@pytest.mark.parametrize("model", ["models/current", "recipe"])
def test_the_models_predict_the_same(release, model):
    found = loopcost.predict(release / model, release / "records.jsonl.zst")
    stored = pl.read_csv(release / f"{Path(model).name}.csv", schema_overrides=found.schema)
    assert_frame_equal(found[stored.columns], stored, rel_tol=1e-4, abs_tol=1e-6)
    assert loopcost.evaluate(release / model, release / "dataset", include_seen=True)["top1"] > 0.5


def test_the_job_goes_on(release):
    summary = loopcost.run(release / "job.toml")
    assert (summary["previous"], summary["run"]) == ("000001", "000002")
