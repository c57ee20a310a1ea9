"""Settings per algorithm and task: one YAML file per algorithm, keyed by task id or by `family/*`."""

import copy
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from rlathlon.common.settings.documents import read_document

LAPTOP = "laptop"  # a second set of files, in a folder of this name


@cache
def preset_files(folder: str = "") -> dict[str, Path]:
    return {path.stem: path for path in sorted((Path(__file__).parent / folder).glob("*.yaml"))}


def find_preset(algorithm: str, keys: Sequence[str], folder: str = "") -> tuple[str | None, dict[str, Any]]:
    """The name and params of the preset under the first of `keys` that has one, or None and no params."""
    presets = _presets(algorithm, folder)
    for key in keys:
        if key in presets:
            return f"{folder} {algorithm} for {key}".lstrip(), copy.deepcopy(presets[key])
    return None, {}


def overlay(preset: Mapping[str, Any], params: Mapping[str, Any]) -> dict[str, Any]:
    """`params` over `preset`. Mappings such as `policy_kwargs` are merged key by key, one level deep."""
    merged = {**preset, **params}
    for key in preset.keys() & params.keys():
        if isinstance(preset[key], dict) and isinstance(params[key], dict):
            merged[key] = preset[key] | params[key]
    return merged


@cache
def _presets(algorithm: str, folder: str) -> dict[str, dict[str, Any]]:
    files = preset_files(folder)
    return read_document(files[algorithm]).data if algorithm in files else {}
