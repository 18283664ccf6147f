"""The command line: results on stdout, progress and warnings on stderr."""

import logging
import os
import sys

import typer

from loopcost.cli import (
    datasets,
    devices,
    estimates,
    evaluation,
    features,
    importing,
    jobs,
    measuring,
    models,
    transforms,
)
from loopcost.cli.display import LOG_LINES
from loopcost.errors import BadJob, LoopcostError, TooManyRejects

EXIT_CODES: dict[type[LoopcostError], int] = {BadJob: 2, TooManyRejects: 3}

app = typer.Typer(
    help="Features, datasets and learned cost models for GPU kernel autotuners.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    datasets.build,
    datasets.info,
    datasets.verify,
    features.features,
    models.train,
    models.cross_validate,
    evaluation.evaluate,
    models.predict,
    jobs.run,
    estimates.estimate,
    estimates.explain,
    transforms.transform,
    measuring.sample,
    measuring.measure,
    devices.devices,
):
    app.command()(command)
app.command("import")(importing.import_logs)


def main() -> None:
    # Where cores are shared, LightGBM's threads would spend minutes spinning for each other.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    logger = logging.getLogger("loopcost")
    logger.addHandler(LOG_LINES)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        _run_command()
    except LoopcostError as error:
        logger.error("error: %s", error)
        sys.exit(EXIT_CODES.get(type(error), 1))


def _run_command() -> None:
    try:
        app(prog_name="loopcost")
    except Exception:
        from loopcost.pipeline.storage import guard  # late, so that --help loads no fsspec

        with guard():
            raise
