"""What all commands have in common: options, exit statuses, progress and URLs."""

import csv
import json
from collections import defaultdict
from importlib import metadata

import fsspec
import pytest
from typer.main import get_command
from typer.testing import CliRunner

from loopcost import LoopcostError
from loopcost.cli import app
from tests.support import record, run, write_lines

ANSWERING = {"predict": ["predict", "default"], "estimate": ["estimate"], "features": ["features"]}


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def ids(text, command):
    lines = text.splitlines()
    rows = map(json.loads, lines) if command == "features" else csv.DictReader(lines)
    return [row["id"] for row in rows]


def test_an_option_is_explained_and_takes_the_same_everywhere():
    forms = defaultdict(set)
    for command in get_command(app).commands.values():
        for option in command.params:
            if option.param_type_name == "option":
                assert option.help, (command.name, option.opts)
                forms[option.opts[0]].add((option.is_flag, option.multiple))
    assert {name: kinds for name, kinds in forms.items() if len(kinds) > 1} == {}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("estimate in --rules exact", "igc"),
        ("estimate in --size n", "n=4096"),
        ("predict default in --scope A=near", "global, shared and local"),
        ("features in --samples 0", "samples"),
        ("train in --out out --features itervar,none", "unknown feature family"),
        ("train in --out out --recipe other", "tenset"),
        ("train in --out out --recipe ansor --from default", "exclude each other"),
        ("train in --out out --test-fraction 1", "below 1"),
        ("cross-validate in --hold-out operator", "operator=NAME"),
        ("evaluate default in --report out.txt", ".html"),
        ("transform in --pass unroll", "unknown pass"),
        ("import in --out out --unit days", "ms"),
        ("import in --out out --timeout 0", "above zero"),
        ("sample in --out out --device a100 --count 1 --backend metal", "opencl"),
        ("measure in --out out --timeout nan", "above zero"),
    ],
)
def test_a_bad_value_is_a_bad_command_line_whatever_the_input(line, cause):
    done = invoke(*line.split())
    assert (done.exit_code, done.stdout) == (2, "")
    assert cause in done.stderr


@pytest.mark.parametrize("command", ANSWERING)
def test_results_go_to_stdout_and_progress_to_stderr(tmp_path, command):
    done = run(*ANSWERING[command], write_lines(tmp_path / "a.jsonl", map(record, range(3))))
    assert ids(done.stdout, command) == ["r0", "r1", "r2"]
    assert done.stderr.count("100%") == 1


def test_the_version_is_shown():
    assert run("--version").stdout == f"loopcost {metadata.version('loopcost')}\n"


def test_build_prints_its_counts_as_json(tmp_path):
    log = write_lines(tmp_path / "a.jsonl", [record(), record()])
    done = invoke("build", log, "--out", tmp_path / "dataset", "--workers", 0, "--json")
    assert json.loads(done.stdout) == {"read": 2, "kept": 1, "duplicates": 1, "rejected": 0}


def test_evaluate_shows_progress(model, dataset):
    done = run("evaluate", model, dataset, "--json")
    assert json.loads(done.stdout)["tasks"] > 0
    assert "100%" in done.stderr


def test_predictions_are_the_same_in_json_and_in_csv(tmp_path):
    arguments = "predict", "default", write_lines(tmp_path / "a.jsonl", map(record, range(3)))
    rows = map(json.loads, invoke(*arguments, "--json").stdout.splitlines())
    as_text = [{name: str(value) for name, value in row.items()} for row in rows]
    assert as_text == list(csv.DictReader(invoke(*arguments).stdout.splitlines())) != []


@pytest.mark.parametrize("command", ANSWERING)
def test_a_failure_leaves_the_output_as_it_was(tmp_path, command):
    out = write_lines(tmp_path / "out", ["earlier"])
    done = invoke(*ANSWERING[command], write_lines(tmp_path / "a.jsonl", [{}]), "--out", out)
    assert isinstance(done.exception, LoopcostError)
    assert out.read_text() == "earlier\n"


@pytest.mark.parametrize("command", ANSWERING)
def test_inputs_and_outputs_may_be_urls(bucket, command):
    for number, name in enumerate(["a.jsonl", "deep/b.jsonl.zst"]):
        with fsspec.open(f"{bucket}/in/{name}", "wt", compression="infer") as file:
            json.dump(record(number), file)
    done = invoke(*ANSWERING[command], f"{bucket}/in", "--out", f"{bucket}/out/result")
    assert (done.exception, done.stdout) == (None, "")
    with fsspec.open(f"{bucket}/out/result", "rt") as file:
        assert ids(file.read(), command) == ["r0", "r1"]
    refused = invoke(*ANSWERING[command], f"{bucket}/in", "--out", f"{bucket}/in/a.jsonl")
    assert "is also an input" in str(refused.exception)
