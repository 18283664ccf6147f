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
    measuring,
    models,
    transforms,
)
from loopcost.errors import LoopcostError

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
    estimates.estimate,
    estimates.explain,
    transforms.transform,
    measuring.sample,
    measuring.measure,
    devices.devices,
):
    app.command()(command)
app.command("import")(importing.import_logs)


class _Warnings(logging.Handler):
    """Looks up stderr for each message, because a progress bar replaces it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        typer.echo(self.format(record), file=sys.stderr)


def main() -> None:
    # Where cores are shared, LightGBM's threads would spend minutes spinning for each other.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    logger = logging.getLogger("loopcost")
    logger.addHandler(_Warnings())
    logger.propagate = False
    try:
        app(prog_name="loopcost")
    except (LoopcostError, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(1)
