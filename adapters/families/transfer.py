"""Tasks with a source domain to practise in, and a target domain that they are scored in."""

from collections.abc import Mapping, Sequence
from typing import Any

from rlathlon.adapters.abilities import HasSource, HasVariants, MayDrift
from rlathlon.adapters.families.mujoco import RENDERING_MEND, MuJoCoTask
from rlathlon.adapters.generic.gymnasium_task import GymnasiumTask, gymnasium_family, own_tasks
from rlathlon.adapters.task import Env, Reference, Registration, Task
from rlathlon.common.errors import SettingsError, suggest
from rlathlon.common.settings.arguments import Signature, without_defaults
from rlathlon.envs_custom.registration import TRANSFER_ROBOTS
from rlathlon.envs_custom.transfer import domains

# Means of 100 episodes in the target, from `python -m benchmarks.baselines --random-only`.
_RANDOM_SCORES = {"Hopper": 17.0, "Walker2d": -0.8, "Ant": -394.9, "Humanoid": 76.4}
_RANDOM_SCORES |= {"HopperDrift": 16.8, "Walker2dDrift": 0.9, "AntDrift": -304.2, "HumanoidDrift": 83.5}
_MANY_CYCLES = [1, 1000]


class TransferTask(MuJoCoTask, HasSource, HasVariants, MayDrift):
    def __init__(
        self, task_id: str, spec: Registration, options: Mapping[str, Any], random_score: float | None = None
    ) -> None:
        self._drifts, self._domain = spec.kwargs["drifts"], options.get("domain", "target")
        self._robot = task_id.removeprefix("transfer/").removesuffix("Drift")
        super().__init__(task_id, spec, options, random_score)
        self.adapts = not self._drifts and self._domain == "target"
        if self._domain == "source":
            self.notes = [
                f"{task_id} with `domain: source` is scored in the source too. To train there and be scored in the "
                "target, give the algorithm `train_on: source` instead."
            ]

    def _signature(self) -> Signature:
        return Signature(self.creator(), hidden=["render_mode", "drifts"] + ([] if self._drifts else ["episode"]))

    def _parameters(self, domain: str) -> dict[str, Any]:
        defaults = domains.default_parameters(self._robot, domain, drifts=self._drifts)
        return {name: str(rule) if isinstance(rule, domains.Wave) else rule for name, rule in defaults.items()}

    def default_options(self) -> dict[str, Any]:
        stock = {name: value for name, value in super().default_options().items() if name != "drifts"}
        return self._parameters(self._domain) | stock

    def _check(self, options: dict[str, Any]) -> dict[str, Any]:
        names = domains.parameter_names(self._robot)
        for name in options.keys() - {*names, *self._signature().parameters}:
            if (hint := suggest(name, names)).startswith("Did") or name in ("torso_len", "foot_len"):
                raise SettingsError({name: f"no such setting. {hint}"})
        given = domains.read_parameters(self._robot, {name: options.pop(name) for name in names if name in options})
        checked = super()._check(options)
        source = domains.read_parameters(self._robot, checked.pop("source", None) or {}, "source.")
        if self._domain == "source":
            given, source = source | given, {}
        if source := without_defaults(source, self._parameters("source")):
            checked["source"] = source
        if "episode" in checked:
            checked["episode"] = domains.read_episode(checked["episode"])
        return without_defaults(given, self._parameters(self._domain)) | checked

    def _with(self, options: Mapping[str, Any]) -> "TransferTask":
        return TransferTask(self.id, self._spec, options)

    def make_training(self) -> Env:
        from rlathlon.adapters.snapshots.episode_replay import CountingEpisodeReplay

        return CountingEpisodeReplay(self.make())

    def preset_keys(self) -> Sequence[str]:
        return *super().preset_keys(), f"mujoco/{self._robot}", "mujoco/*"

    def source(self) -> Task | None:
        if self._domain == "source":
            return None
        targets_own = {*domains.parameter_names(self._robot), "episode"}
        return self._with({key: self.options[key] for key in self.options.keys() - targets_own} | {"domain": "source"})

    def variants(self) -> Mapping[str, Task]:
        if (source := self.source()) is None:
            return {}
        cycle = {"any_episode": self._with(self.options | {"episode": _MANY_CYCLES})} if self._drifts else {}
        return {"source": source} | cycle

    def situation(self, training_env: Env) -> dict[str, Any]:
        return {"episode": max(1, training_env.get_wrapper_attr("episode"))} if self._drifts else {}

    def at(self, situation: Mapping[str, Any]) -> Task:
        if not self._drifts or "episode" not in situation:
            return self
        return self._with({"episode": situation["episode"]} | self.options)

    def rules(self) -> dict[str, Any]:
        rules = super().rules() | {"robot": f"Gymnasium's {self._robot}-v5"}
        if self._domain == "target":
            rules["source_domain"] = self._parameters("source") | self.options.get("source", {})
        if self._drifts:
            rules["scored_at"] = "the episode k that training has reached, unless `episode` is set"
        return rules

    def reference(self) -> Reference | None:
        if self.options or self._random_score is None:
            return None
        return Reference("random: uniform actions in the target", random=self._random_score)


class IcyRoadTask(GymnasiumTask, HasSource, HasVariants):
    def __init__(self, task_id: str, spec: Registration, options: Mapping[str, Any], *more: Any) -> None:
        super().__init__(task_id, spec, options, *more)
        self.adapts = self.options.get("domain") != "source"

    def source(self) -> Task | None:
        return IcyRoadTask(self.id, self._spec, self.options | {"domain": "source"}) if self.adapts else None

    def variants(self) -> Mapping[str, Task]:
        return {} if (source := self.source()) is None else {"source": source}

    def preset_keys(self) -> Sequence[str]:
        """The family's presets are for robots."""
        return [self.id]

    def reference(self) -> Reference | None:
        # A random step is worth 1/2 - ice/3 on average. The best throttle is min(1, 1 / (2 ice)).
        return None if self.options else Reference("in closed form; the expert is optimal", random=3.33, expert=7.22)


def _task(task_id: str, *more: Any) -> Task:
    return (IcyRoadTask if task_id == "transfer/IcyRoad" else TransferTask)(task_id, *more)


_TASKS = own_tasks([*TRANSFER_ROBOTS, "IcyRoad"], _RANDOM_SCORES)
FAMILY = gymnasium_family("transfer", _TASKS, _task, rendering_mend=RENDERING_MEND)
