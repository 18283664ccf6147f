"""The commands `build` and `info`."""

import json
from collections.abc import Mapping
from typing import Annotated

import typer

from loopcost.api import datasets
from loopcost.cli import checks, options
from loopcost.cli.display import print_table, progress_bar


def build(
    inputs: options.Inputs,
    out: Annotated[str, typer.Option(metavar="DATASET", help="The folder to create or add to.")],
    workers: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=0, help="Dask workers; 0 stays in this process. [default: one a core]"
        ),
    ] = None,
    features: Annotated[
        str | None,
        typer.Option(
            metavar="FAMILY,...",
            callback=checks.families,
            help="Some of itervar,curve,per_store,cost,profile,buffers,vectors. [default: all]",
        ),
    ] = None,
    device: options.Device = None,
    device_file: options.DeviceFiles = None,
    size: options.Sizes = None,
    scope: options.Scopes = None,
) -> None:
    """Turn records into a Parquet dataset, or add them to one."""
    with progress_bar("Building") as progress:
        counts = datasets.build(
            inputs,
            out,
            workers=workers,
            features=features,
            device=device,
            sizes=options.parse_sizes(size),
            scopes=options.parse_scopes(scope),
            device_files=device_file or (),
            progress=progress,
        )
    _print_counts(counts)


def info(dataset: options.Dataset, as_json: options.Json = False) -> None:
    """Show a dataset's counts, and what it holds by device and operator."""
    summary = datasets.info(dataset)
    if as_json:
        typer.echo(json.dumps(summary, indent=1))
        return
    _print_counts(summary)
    typer.echo(f"features: {', '.join(summary['features'])}\n")
    if contents := summary["contents"]:
        print_table(list(contents[0]), (list(row.values()) for row in contents))


def _print_counts(counts: Mapping[str, int]) -> None:
    names = ("read", "kept", "duplicates", "rejected")
    typer.echo(", ".join(f"{name} {counts[name]:,}" for name in names))
