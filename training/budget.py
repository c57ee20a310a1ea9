"""Ends any algorithm's training at its budget, where a whole last rollout would go well past it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sb3_contrib.common.recurrent.buffers import RecurrentDictRolloutBuffer, RecurrentRolloutBuffer
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import TrainFreq, TrainFrequencyUnit

from rlathlon.algorithms.base.callbacks import Quiet
from rlathlon.algorithms.base.stock import abilities_of, rhythm_of
from rlathlon.training.spec import RunSpec


class _BudgetSpent(BaseException):
    """Leaves `learn()`. Not an Exception, so that no algorithm's own handler swallows it."""


def learn_to_budget(model: BaseAlgorithm, spec: RunSpec, callbacks: list[BaseCallback], *, resumed: bool) -> None:
    abilities = abilities_of(type(model))
    keeper: BaseCallback | None = None
    if spec.setup.model.passes(spec.steps):
        is_regular = spec.setup.model.rollout is not None and not abilities.has_actors
        rollout = spec.setup.model.rollout or 1
        keeper = _ShorterRollout(spec.steps, rollout) if is_regular else _Stop(spec.steps, at_once=True)
    # SB3 adds the steps already taken, so its schedules keep the whole budget as their horizon.
    steps = spec.steps - model.num_timesteps
    if abilities.counts_anew:
        steps, keeper = spec.steps, keeper or _Stop(spec.steps, at_once=False)
    if keeper:  # no other callback sees a step that is dropped, and none saves the model after its method is replaced
        callbacks = [keeper, *callbacks] if isinstance(keeper, _Stop) else [*callbacks, keeper]
    try:
        model.learn(steps, callbacks if len(callbacks) > 1 else callbacks[0], reset_num_timesteps=not resumed)
    except _BudgetSpent:
        for callback in callbacks:
            callback.on_training_end()


class _Stop(BaseCallback):
    """For rollouts of whole episodes. `at_once`, the one under way is broken off, and nothing is learnt from it."""

    def __init__(self, budget: int, *, at_once: bool) -> None:
        super().__init__()
        self._budget, self._at_once = budget, at_once

    def _init_callback(self) -> None:
        self._has_actors = abilities_of(type(self.model)).has_actors

    def _on_rollout_start(self) -> None:
        if self.model.num_timesteps >= self._budget:
            raise _BudgetSpent

    def _on_step(self) -> bool:
        if self._has_actors:
            return self.model.num_timesteps < self._budget
        # Only the next step tells whether a rollout was whole at the budget. That step is dropped.
        if self._at_once and (before := self.model.num_timesteps - self.model.n_envs) >= self._budget:
            self.model.num_timesteps = before
            raise _BudgetSpent
        return True


class _ShorterRollout(Quiet, BaseCallback):
    """It takes the place of the model's `collect_rollouts` for the last call. No file is written while it does."""

    needs_steps = changes_model = False

    def __init__(self, budget: int, rollout: int) -> None:
        super().__init__()
        self._budget, self._rollout = budget, rollout
        self._before: dict[str, Any] = {}

    def _on_step(self) -> bool:
        return True

    def quiet_until(self) -> float:
        return self._budget - self._rollout + 1

    def _on_training_start(self) -> None:
        self._on_rollout_end()

    def _on_rollout_end(self) -> None:
        if 0 < self._budget - self.model.num_timesteps < self._rollout:
            model: Any = self.model
            collect = self._on_policy if isinstance(model, OnPolicyAlgorithm) else self._off_policy
            model.collect_rollouts = partial(self._last_call, collect)

    def _on_training_end(self) -> None:
        """The saved model has the settings that it was given."""
        for name, value in self._before.items():
            setattr(self.model, name, value)

    def _last_call(self, collect: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        delattr(self.model, "collect_rollouts")
        return collect(self.model, *arguments, **keywords)

    def _rounds_left(self, usual: int) -> int:
        """A round is a step in each environment."""
        return -(-(self._budget - self.model.num_timesteps) * usual // self._rollout)

    def _on_policy(self, model: Any, env: Any, callback: Any, buffer: Any, *more: Any, **keywords: Any) -> Any:
        rounds = self._rounds_left(model.n_steps)
        samples, rhythm = rounds * model.n_envs, rhythm_of(model)
        if samples <= rhythm.advantage_stride or (rhythm.batch and samples % rhythm.batch == 1):
            rounds += rhythm.advantage_stride  # a single advantage has no spread to divide by
        buffer.buffer_size = rounds
        if isinstance(buffer, RecurrentRolloutBuffer | RecurrentDictRolloutBuffer):
            buffer.hidden_state_shape = (rounds, *buffer.hidden_state_shape[1:])
        keywords.pop("n_rollout_steps", None)
        goes_on = model.collect_rollouts(env, callback, buffer, rounds, *more[1:], **keywords)
        self._before, model.n_steps = {"n_steps": model.n_steps}, rounds
        return goes_on

    def _off_policy(self, model: Any, *arguments: Any, train_freq: TrainFreq, **keywords: Any) -> Any:
        """Its updates shrink with its steps."""
        rounds = self._rounds_left(train_freq.frequency)
        shorter = TrainFreq(rounds, TrainFrequencyUnit.STEP)
        collected = model.collect_rollouts(*arguments, train_freq=shorter, **keywords)
        if model.gradient_steps > 0:
            self._before = {"gradient_steps": model.gradient_steps}
            model.gradient_steps = -(-model.gradient_steps * rounds // train_freq.frequency)
        return collected
