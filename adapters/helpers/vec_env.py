"""A LeanVecEnv that lends some of its environments to helpers. The episodes are the same as without them."""

import pickle
from collections.abc import Callable
from typing import Any, cast

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from rlathlon.adapters.abilities import HasSlowSteps
from rlathlon.adapters.helpers.serving import Call, main
from rlathlon.adapters.task import Env, Resumable
from rlathlon.common.subprocesses import Exit, Inbox, PipedProcess, python_command
from rlathlon.common.vec_env import LeanVecEnv


class _Helper(PipedProcess):
    def __init__(self, task: HasSlowSteps, numbers: list[int]) -> None:
        self.numbers, self._inbox = numbers, Inbox()
        super().__init__(python_command(main), self._inbox, {})
        self.send(pickle.dumps((task, numbers)))

    def ask(self, calls: list[Call]) -> None:
        self.send(pickle.dumps(calls))

    def answers(self) -> list[Any]:
        _, answers = self._inbox.get()
        if isinstance(answers, Exit):
            self._inbox.put((self, answers))
            raise RuntimeError(f"the process that steps some of the environments {answers}")
        return cast(list[Any], answers)


class _Lent(gym.Wrapper[Any, Any, Any, Any]):
    """While it is away, the helper's copy is the true one. Looking under this wrapper fetches it back."""

    def __init__(self, env: Env, helper: _Helper, number: int, steps: dict[int, Any]) -> None:
        """`steps` is where its next step will be, if the helper has been asked for that."""
        self._helper, self._number, self._steps, self._is_away = helper, number, steps, False
        super().__init__(env)
        self.observation_space, self.action_space = env.observation_space, env.action_space

    @property
    def env(self) -> Env:
        if self._is_away:
            self.restore(self.state())
        return self._own

    @env.setter
    def env(self, env: Env) -> None:
        self._own = env

    def leave(self) -> None:
        if not self._is_away:
            state, self._is_away = self.state(), True
            self._call("restore", state)

    def _call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        if not self._is_away:
            return getattr(self._own, method)(*args, **kwargs)
        self._collect_steps()
        self._helper.ask([(self._number, method, args, kwargs)])
        return self._helper.answers()[0]

    def _collect_steps(self) -> None:
        if self._steps.get(self._number, ()) is None:
            self._steps.update(zip(self._helper.numbers, self._helper.answers(), strict=True))

    def step(self, action: Any) -> Any:
        self._collect_steps()
        return self._steps.pop(self._number, None) or self._call("step", action)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self._call("reset", seed=seed, options=options)

    def state(self) -> Any:
        return self._call("state")

    def restore(self, state: Any) -> bool:
        self._is_away = False
        return cast(Resumable, self._own).restore(state)

    def close(self) -> None:
        self._own.close()


class HelpedVecEnv(LeanVecEnv):
    """`env_fns` must make `task.make_training()`, with nothing around it. This process counts among the `cores`."""

    def __init__(self, env_fns: list[Callable[[], Env]], task: HasSlowSteps, cores: int) -> None:
        super().__init__(env_fns)
        _, *shares = np.array_split(range(self.num_envs), min(cores, self.num_envs))
        self._helpers, self._steps = [_Helper(task, share.tolist()) for share in shares], dict[int, Any]()
        for helper in self._helpers:
            for number in helper.numbers:
                self.envs[number] = _Lent(self.envs[number], helper, number, self._steps)

    def step(self, actions: np.ndarray) -> VecEnvStepReturn:
        fitted = actions if self._fit is None else self._fit(actions)
        for helper in self._helpers:
            for number in helper.numbers:
                cast(_Lent, self.envs[number]).leave()
            helper.ask([(number, "step", (fitted[number],), {}) for number in helper.numbers])
            self._steps.update(dict.fromkeys(helper.numbers))
        return super().step(actions)  # this process's own environments come first

    def close(self) -> None:
        for helper in self._helpers:
            helper.kill()
            helper.ask_to_stop()
        super().close()
