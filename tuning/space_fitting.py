"""A study's space as it fits its algorithm, its tasks and its fixed params."""

import dataclasses
from collections.abc import Mapping
from functools import partial
from typing import Any

from rlathlon.algorithms.catalogue import canonical_algorithm
from rlathlon.common.errors import InputError, SettingsError
from rlathlon.common.settings.documents import KeyPath
from rlathlon.common.settings.dotted import ABSENT, nested, overlap, value_at
from rlathlon.common.settings.paths import with_absolute_paths
from rlathlon.tuning.spaces.dimensions import Dimension, Range
from rlathlon.tuning.spaces.space import Space, builtin_space, read_space, widened
from rlathlon.tuning.trial_runs import TOLERATED_CUT, TrialRuns


def fit_space(trials: TrialRuns) -> tuple[Space, dict[KeyPath, str]]:
    """The space, and the problems by their places in the file."""
    try:
        algorithm = canonical_algorithm(trials.settings.algorithm.id)
        lineage, kinds = trials.worker.describe_algorithm(algorithm)
    except InputError:  # the suite planner has named it
        return Space(()), {}
    if trials.settings.space is None:
        dimensions, problems = _fitted(trials, builtin_space(lineage, kinds)), dict[KeyPath, str]()
    else:
        by_path, problems = read_space(trials.settings.space, kinds)
        dimensions, problems = list(by_path.values()), problems | _misfits(trials, by_path)
    problems = {("space", *path): text for path, text in problems.items()}
    extra, unreadable = read_space(trials.settings.extra_space, kinds)
    problems |= {("extra_space", *path): text for path, text in (unreadable | _misfits(trials, extra)).items()}
    dimensions = [each for each in dimensions if not any(overlap(each.key, own.key) for own in extra.values())]
    dimensions += extra.values()
    if not dimensions and not problems:
        problems["space",] = "has nothing to search. Add a setting, like `gamma: {low: 0.9, high: 0.999}`."
    return Space(tuple(dimensions)), problems


def _is_fixed(trials: TrialRuns, key: str) -> bool:
    return value_at(trials.fixed, key) is not ABSENT


def _fitted(trials: TrialRuns, dimensions: list[Dimension]) -> list[Dimension]:
    """A built-in space without what is fixed or cannot apply, and wide enough for the preset."""
    specs = trials.preset.specs.values() if trials.preset else ()
    settings = [spec.setup.defaults | spec.setup.params for spec in specs]
    is_mlp = all(str(each["policy"]).startswith("Mlp") for each in settings)
    free = [dimension for dimension in dimensions if not _is_fixed(trials, dimension.key)]
    has_replay = any(spec.setup.model.replay_size for spec in specs)
    if any(_has_single_steps(each, has_replay=has_replay) for each in settings):
        free = [dimension for dimension in free if dimension.key != "n_steps"]
    kept = [dimension for dimension in free if is_mlp or not dimension.key.startswith("policy_kwargs.")]
    values = trials.preset_values(kept)
    # One number cannot stand for a preset's value for each action.
    kept = [part for part in kept if not (isinstance(part, Range) and isinstance(values.get(part.key), list))]
    kept = [_within_budget(trials, part) if part.key == "n_steps" else part for part in kept]
    return [widened(part, values[part.key]) if values.get(part.key) is not None else part for part in kept]


def _has_single_steps(settings: Mapping[str, Any], *, has_replay: bool) -> bool:
    """SB3 has n-step returns only in its own choice of replay buffer, and not for Dict observations."""
    is_special = settings.get("replay_buffer_class") or settings["policy"] == "MultiInputPolicy"
    return has_replay and bool(is_special)


def _within_budget(trials: TrialRuns, rollouts: Dimension) -> Dimension:
    """Without the long rollouts of which the budget would cut much off."""
    while isinstance(rollouts, Range) and rollouts.powers_of_two and rollouts.high > rollouts.low:
        if trials.share_cut({rollouts.key: rollouts.high}) <= TOLERATED_CUT:
            break
        rollouts = dataclasses.replace(rollouts, high=int(rollouts.high) // 2)
    return rollouts


def _misfits(trials: TrialRuns, dimensions: Mapping[KeyPath, Dimension]) -> dict[KeyPath, str]:
    """Each bound and each choice is checked as a suite's value would be."""
    problems = {}
    others = {dimension.key: dimension.samples()[0] for dimension in dimensions.values()}
    base = next(iter(trials.preset.specs.values())).setup.params if trials.preset else trials.fixed
    for path, dimension in dimensions.items():
        if _is_fixed(trials, dimension.key):
            problems[path] = f"{dimension.key} is fixed in the algorithm's params. Remove it from one of the two."
        elif trials.settings.sampler.is_exhaustive and not dimension.grid():
            problems[path] = "a grid needs points. Give a `step`, or `choices`."
        for value in dimension.samples():
            params = with_absolute_paths(nested(base, others | {dimension.key: value}), trials.study.folder)
            try:
                trials.worker.inspect_params(canonical_algorithm(trials.settings.algorithm.id), params)
            except SettingsError as error:
                for key in filter(partial(overlap, dimension.key), error.by_key):
                    problems[path] = error.by_key[key]
    return problems
