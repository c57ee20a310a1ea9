"""All that lies between a task's observation and its action, as one torch module that can be traced."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecNormalize
from torch import nn

from rlathlon.algorithms.binding.acting import action_choices, preferences_of
from rlathlon.algorithms.binding.inputs import parts_of, whole_of

OBSERVATION, ACTION, MASKS, MEMORY, FRAMES = "observation", "action", "action_masks", "memory", "frames"
PREFERENCES, NEXT = "preferences", "next_"
Tensors = dict[str, torch.Tensor]


def name_of(kind: str, key: str | None) -> str:
    """`key` is that of a part of a Dict observation."""
    return f"{kind}.{key}" if key else kind


def _tensor(array: Any) -> torch.Tensor:
    return torch.from_numpy(np.array(array))


def _example(space: spaces.Space[Any]) -> torch.Tensor:
    """A batch of two."""
    lowest = space.start if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) else 0
    return _tensor(np.full((2, *(space.shape or ())), lowest, space.dtype))


class PolicyGraph(nn.Module):
    """Every input and output has the batch as its first axis. A state is all zeros when an episode begins.

    `raw` has the task's own spaces, and `venv` is the whole stack that the model is evaluated in.
    """

    def __init__(
        self,
        model: BaseAlgorithm,
        raw: tuple[spaces.Space[Any], spaces.Space[Any]],
        venv: VecEnv,
        statistics: VecNormalize | None,
        *,
        has_masks: bool,
        has_preferences: bool,
    ) -> None:
        super().__init__()
        self.policy: Any = model.policy
        self._observed, self._acted = parts_of(raw[0]), raw[1]
        self._statistics = statistics if statistics is not None and statistics.norm_obs else None
        self._has_preferences, self._stacks = has_masks or has_preferences, _stacks_of(venv)
        self.examples: Tensors = {name_of(OBSERVATION, key): _example(space) for key, space in self._observed.items()}
        if has_masks:
            self.examples[MASKS] = torch.ones(2, int(action_choices(self.policy.action_space).sum()), dtype=torch.bool)
        states = {
            name_of(FRAMES, key): torch.zeros(2, *parts_of(venv.observation_space)[key].shape) for key in self._stacks
        }
        if isinstance(self.policy, RecurrentActorCriticPolicy):
            layers, _, units = self.policy.lstm_hidden_state_shape
            states[MEMORY] = torch.zeros(2, 2, layers, units)  # h and c
        self.examples |= states
        self.states = list(states)
        self.outputs = [ACTION, *([PREFERENCES] if self._has_preferences else []), *(NEXT + name for name in states)]

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        inputs, results = dict(zip(self.examples, tensors, strict=True)), Tensors()
        seen = whole_of({key: self._seen(key, inputs, results) for key in self._observed})
        if MEMORY in inputs:
            memory, starts = tuple(inputs[MEMORY].permute(1, 2, 0, 3)), torch.zeros_like(inputs[MEMORY][:, 0, 0, 0])
            distribution, memory = self.policy.get_distribution(seen, memory, starts)
            results[NEXT + MEMORY] = torch.stack(memory).permute(2, 0, 1, 3)
            if self._has_preferences:
                parts = distribution.distribution
                results[PREFERENCES] = torch.cat([x.logits for x in (parts if isinstance(parts, list) else [parts])], 1)
            else:
                actions = distribution.get_actions(deterministic=True)
        elif self._has_preferences:
            results[PREFERENCES] = preferences_of(self.policy, seen)
        else:
            actions = self.policy._predict(seen, deterministic=True)
        if self._has_preferences:
            actions = self._best(results[PREFERENCES], inputs.get(MASKS))
        results[ACTION] = self._for_the_task(actions)
        return tuple(results[name] for name in self.outputs)

    def _seen(self, key: Any, inputs: Tensors, results: Tensors) -> torch.Tensor:
        """In the runner's order: plain spaces, normalising, stacking, and then pictures' channels first."""
        part, space = inputs[name_of(OBSERVATION, key)], self._observed[key]
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            part = part.long() - _tensor(space.start)
        elif space.shape == ():
            part = part[:, None]
        if (statistics := self._statistics) and (moments := parts_of(statistics.obs_rms).get(key)) is not None:
            standard = (part.double() - _tensor(moments.mean)) / _tensor(np.sqrt(moments.var + statistics.epsilon))
            part = standard.float().clamp(-float(statistics.clip_obs), float(statistics.clip_obs))
        if key in self._stacks:
            earlier, axis = inputs[name_of(FRAMES, key)], self._stacks[key]
            size = int(part.shape[axis])
            part = torch.cat([earlier.narrow(axis, size, int(earlier.shape[axis]) - size), part.float()], axis)
            results[NEXT + name_of(FRAMES, key)] = part
        wanted = parts_of(self.policy.observation_space)[key].shape
        return part.permute(0, 3, 1, 2) if part.dim() == 4 and tuple(map(int, part.shape[1:])) != wanted else part

    def _best(self, preferences: torch.Tensor, legal: torch.Tensor | None) -> torch.Tensor:
        if legal is not None:  # where nothing is legal, anything is
            is_illegal = ~legal & (legal.float().sum(dim=1, keepdim=True) > 0)
            preferences = preferences.masked_fill(is_illegal, -torch.inf)
        parts = preferences.split(action_choices(self.policy.action_space).tolist(), dim=1)
        return torch.stack([part.argmax(dim=1) for part in parts], dim=1)

    def _for_the_task(self, actions: torch.Tensor) -> torch.Tensor:
        space, own = self._acted, self.policy.action_space
        actions = actions.reshape(-1, *own.shape)
        if isinstance(own, spaces.Box):
            low, high = _tensor(own.low).float(), _tensor(own.high).float()
            actions = low + 0.5 * (actions + 1) * (high - low) if self.policy.squash_output else actions
            actions = torch.minimum(torch.maximum(actions, low), high)
            actions = actions if np.issubdtype(space.dtype, np.floating) else actions.round()
        elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            actions = actions + _tensor(space.start)
        return actions.reshape(-1, *space.shape or ()).to(_tensor(np.zeros((), space.dtype)).dtype)


def _stacks_of(venv: VecEnv) -> dict[Any, int]:
    """The axis along which each part of an observation is stacked."""
    if not isinstance(venv, VecFrameStack):
        return {}
    whole = venv.stacked_obs
    parts = whole.sub_stacked_observations if isinstance(venv.observation_space, spaces.Dict) else parts_of(whole)
    return {key: 1 if part.channels_first else len(part.stacked_shape) for key, part in parts.items()}
