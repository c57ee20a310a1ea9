"""Ends any algorithm's training at its budget, where a whole last rollout would go well past it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sb3_contrib import ARS
from stable_baselines3 import PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import TrainFreq, TrainFrequencyUnit

from rlathlon.algorithms.parallel_ddpg import ParallelDDPG
from rlathlon.training.spec import RunSpec


class _BudgetSpent(BaseException):
    """Leaves `learn()`. Not an Exception, so that no algorithm's own handler swallows it."""


def learn_to_budget(model: BaseAlgorithm, spec: RunSpec, callbacks: list[BaseCallback], *, resumed: bool) -> None:
    keeper: BaseCallback | None = None
    if spec.setup.passes(spec.steps):
        is_regular = spec.setup.rollout is not None and not isinstance(model, ParallelDDPG)
        keeper = _ShorterRollout(spec.steps, spec.setup.rollout or 1) if is_regular else _Stop(spec.steps, at_once=True)
    # SB3 adds the steps already taken, so its schedules keep the whole budget as their horizon.
    steps = spec.steps - model.num_timesteps
    if isinstance(model, ARS):  # its schedules go by the argument alone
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

    def _on_rollout_start(self) -> None:
        if self.model.num_timesteps >= self._budget:
            raise _BudgetSpent

    def _on_step(self) -> bool:
        if isinstance(self.model, ParallelDDPG):
            return self.model.num_timesteps < self._budget
        # Only the next step tells whether a rollout was whole at the budget. That step is dropped.
        if self._at_once and (before := self.model.num_timesteps - self.model.n_envs) >= self._budget:
            self.model.num_timesteps = before
            raise _BudgetSpent
        return True


class _ShorterRollout(BaseCallback):
    """It takes the place of the model's `collect_rollouts` for the last call. No file is written while it does."""

    needs_steps = False

    def __init__(self, budget: int, rollout: int) -> None:
        super().__init__()
        self._budget, self._rollout = budget, rollout
        self._before: dict[str, Any] = {}

    def _on_step(self) -> bool:
        return True

    def _on_training_start(self) -> None:
        self._on_rollout_end()

    def _on_rollout_end(self) -> None:
        if 0 < self._budget - self.model.num_timesteps < self._rollout:
            model: Any = self.model
            collect = self._on_policy if isinstance(model, OnPolicyAlgorithm) else self._off_policy
            model.collect_rollouts = partial(self._last_call, collect)

    def _on_training_end(self) -> None:
        """The saved model has the settings that it was given."""
        vars(self.model).update(self._before)

    def _last_call(self, collect: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        del vars(self.model)["collect_rollouts"]
        return collect(self.model, *arguments, **keywords)

    def _rounds_left(self, usual: int) -> int:
        """A round is a step in each environment."""
        return -(-(self._budget - self.model.num_timesteps) * usual // self._rollout)

    def _on_policy(self, model: Any, env: Any, callback: Any, buffer: Any, *more: Any, **keywords: Any) -> Any:
        rounds = self._rounds_left(model.n_steps)
        samples, batch = rounds * model.n_envs, getattr(model, "batch_size", None) or 0
        # Only SB3's PPO spares a single sample the division by its standard deviation.
        is_alone = samples <= getattr(model, "sub_sampling_factor", 1) or (batch and samples % batch == 1)
        if is_alone and getattr(model, "normalize_advantage", False) and not isinstance(model, PPO):
            rounds += getattr(model, "sub_sampling_factor", 1)
        buffer.buffer_size = rounds
        if hasattr(buffer, "hidden_state_shape"):
            buffer.hidden_state_shape = (rounds, *buffer.hidden_state_shape[1:])
        keywords.pop("n_rollout_steps", None)
        goes_on = model.collect_rollouts(env, callback, buffer, rounds, *more[1:], **keywords)
        self._before, model.n_steps = {"n_steps": model.n_steps}, rounds
        return goes_on

    def _off_policy(self, model: Any, *arguments: Any, train_freq: TrainFreq, **keywords: Any) -> Any:
        """Its updates shrink with its steps."""
        rounds = self._rounds_left(train_freq.frequency)
        collected = model.collect_rollouts(
            *arguments, train_freq=TrainFreq(rounds, TrainFrequencyUnit.STEP), **keywords
        )
        if model.gradient_steps > 0:
            self._before = {"gradient_steps": model.gradient_steps}
            model.gradient_steps = -(-model.gradient_steps * rounds // train_freq.frequency)
        return collected
