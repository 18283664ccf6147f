"""What the files of a model hold."""

import gzip
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

import lightgbm

from loopcost.extractors.features.families import FAMILIES
from loopcost.models.design import Design, Form
from loopcost.models.folder import Read, finding_damage, pack, unpack
from loopcost.models.model import Model
from loopcost.models.splits import Seen
from loopcost.models.stages import DeviceFit, Stage

_DIGITS = {"leaf_value": 5, "leaf_weight": 2, "internal_value": 2, "internal_weight": 2}


def to_files(model: Model) -> dict[str, bytes]:
    """In the order in which to write them."""
    texts = [{name: _text(trees) for name, trees in stage.trees.items()} for stage in model.stages]
    columns = {"columns": model.design.names, "stages": texts}
    packed = gzip.compress(json.dumps(columns).encode(), compresslevel=6, mtime=0)
    description = {
        "training": model.training,
        "stages": [_fits(stage) for stage in model.stages],
        "seen": asdict(model.seen),
        "costing": model.costing,
        "schema": asdict(model.design),
    }
    return pack(description, packed)


def _text(trees: lightgbm.Booster) -> str:
    """LightGBM's format, without the closing list of settings, which names the thread count."""
    lines = trees.model_to_string().partition("\nfeature_importances:")[0].split("\n")
    return "\n".join(_shortened(line) for line in lines if not line.startswith("tree_sizes="))


def _shortened(line: str) -> str:
    """Seventeen digits of every leaf would nearly double the file."""
    name, _, values = line.partition("=")
    if name not in _DIGITS:
        return line
    return f"{name}=" + " ".join(f"{float(value):.{_DIGITS[name]}g}" for value in values.split())


def _fits(stage: Stage) -> dict[str, Any]:
    devices = {name: fit._asdict() for name, fit in stage.devices.items()}
    return {"devices": devices, "unseen": stage.unseen and stage.unseen._asdict()}


def _stage(texts: Mapping[str, str], fits: Mapping[str, Any]) -> Stage:
    return Stage(
        {name: lightgbm.Booster(model_str=text) for name, text in texts.items()},
        {name: _device_fit(fit) for name, fit in fits["devices"].items()},
        fits["unseen"] and _device_fit(fits["unseen"]),
    )


def _device_fit(stored: Mapping[str, Any]) -> DeviceFit:
    return DeviceFit._make(float(stored[field]) for field in DeviceFit._fields)


def from_files(read: Read, name: str, check_costing: Callable[[Mapping[str, Any]], None]) -> Model:
    stored, packed = unpack(read, name)
    with finding_damage(name):
        trees = json.loads(gzip.decompress(packed))
        model = Model(
            Design(**stored["schema"] | {"form": Form(stored["schema"]["form"])}),
            [_stage(*parts) for parts in zip(trees["stages"], stored["stages"], strict=True)],
            Seen.from_json(stored["seen"]),
            stored["training"],
            stored["costing"],
        )
        versions = {family.name: family.version for family in FAMILIES.values()}
        model.check_features(versions, "this loopcost", "upgrade loopcost, or train again")
        if model.design.names != trees["columns"]:
            raise ValueError("the columns in its schema are not those that its trees use")
        if model.design.has_estimate:
            check_costing(stored["costing"])
    return model
