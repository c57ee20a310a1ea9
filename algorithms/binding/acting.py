"""Actions from any SB3 model. Deterministic ones come from a tape where they can, whoever trains the model."""

import copy
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, Self, cast

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from sb3_contrib.crossq.policies import CrossQPolicy
from sb3_contrib.qrdqn.policies import QRDQNPolicy
from sb3_contrib.tqc.policies import TQCPolicy
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import ActorCriticCnnPolicy, ActorCriticPolicy, BaseModel, BasePolicy
from stable_baselines3.common.preprocessing import is_image_space, maybe_transpose
from stable_baselines3.dqn.policies import DQNPolicy
from stable_baselines3.sac.policies import SACPolicy
from stable_baselines3.td3.policies import TD3Policy

from rlathlon.algorithms.binding.inputs import POLICY_RULES, Observations, is_large, parts_of, whole_of
from rlathlon.algorithms.binding.limits import require_not_overridden, require_plain_policy
from rlathlon.algorithms.binding.recurrent import our_sequences, require_traceable
from rlathlon.algorithms.kernels import acting as kernels
from rlathlon.algorithms.pqn_policy import PQNPolicy
from rlathlon.common.debugging import is_debugging
from rlathlon.common.jit import precompile
from rlathlon.tape.errors import UnsupportedError
from rlathlon.tape.taped import Lull, Taped

NO_ROWS = np.empty((0, 0), np.float32)
_BY_VALUES = (DQNPolicy, QRDQNPolicy, PQNPolicy)
_TRACEABLE = (*_BY_VALUES, ActorCriticPolicy, SACPolicy, TD3Policy, TQCPolicy, CrossQPolicy)


class Actor(Protocol):
    def __call__(self, observations: Any, legal: np.ndarray | None = None) -> np.ndarray:
        """The actions for a batch. `legal` is only for a model that `heeds_masks`."""


class Forward:
    """`function(network, observations)` on a tape for each size of batch, as a matrix. Raises UnsupportedError.

    It follows the weights as they learn. Any other change to a stock network is noticed only after `start_again`.
    """

    def __init__(self, network: BaseModel, function: Callable[..., torch.Tensor]) -> None:
        """For a recurrent network, `function` also gets its h and c, in one tensor which it brings up to date."""
        require_plain_policy(network)
        if is_debugging():
            raise UnsupportedError("it is being debugged")
        self._network, self._function = network, function
        self._sees_images = any(map(is_image_space, parts_of(network.observation_space).values()))
        self._tapes: dict[int, tuple[Observations, Taped]] = {}
        self._memories: list[torch.Tensor] = []
        self._generator, self._lull = np.random.default_rng(0), Lull()
        self._lull.__enter__()
        if (obstacle := self.tape(1)[1].obstacle()) or self.tape(1)[1].draws():
            raise UnsupportedError(obstacle or "it draws random numbers")

    def __call__(self, observations: Any) -> np.ndarray:
        """The result holds until the next call."""
        rows = len(next(iter(observations.values())) if isinstance(observations, dict) else observations)
        seen, taped = self._tapes.get(rows) or self.tape(rows)
        seen.put(
            _as_the_network_sees(self._network.observation_space, observations) if self._sees_images else observations
        )
        return taped(self._generator)["rows"]

    def start_again(self) -> None:
        self._lull.number += 1
        for memory in self._memories:
            memory.zero_()

    def tape(self, rows: int) -> tuple[Observations, Taped]:
        if rows not in self._tapes:
            seen, network = Observations(self._network.observation_space, rows), self._network
            function = partial(as_rows, self._function, network, seen.tensors)
            if isinstance(network, RecurrentActorCriticPolicy):
                layers, _, units = network.lstm_hidden_state_shape
                self._memories.append(torch.zeros(2, layers, rows, units))
                function = partial(function, self._memories[-1])
            prepare = partial(network.set_training_mode, False)
            self._tapes[rows] = seen, Taped(function, POLICY_RULES, self._lull, prepare=prepare)
        return self._tapes[rows]


def _as_the_network_sees(space: spaces.Space[Any], observations: Any) -> Any:
    """A task may give its pictures with their channels last. `predict` turns them too."""
    parts = parts_of(observations)
    return whole_of({key: maybe_transpose(parts[key], part) for key, part in parts_of(space).items()})


class TapedActor:
    """Raises UnsupportedError."""

    def __init__(self, policy: Any) -> None:
        self.action_space = space = policy.action_space
        self.is_squashed, self.choices = False, np.empty(0, np.int64)  # as `best_choices` takes them, if it is discrete
        if isinstance(space, spaces.Box):
            require_not_overridden(policy, "unscale_action")
            self.forward, self.is_squashed = Forward(policy, _likeliest_actions), bool(policy.squash_output)
            self._fitted = bounds_fitter(space, is_squashed=self.is_squashed)
        else:
            _require_plain_choosing(policy)
            self.choices, self.forward = action_choices(space), Forward(policy, preferences_of)
            precompile(partial(kernels.best_choices, NO_ROWS, self.choices, kernels.NO_MASKS))

    def __call__(self, observations: Any, legal: np.ndarray | None = None) -> np.ndarray:
        rows = self.forward(observations)
        if not len(self.choices):
            return self._fitted(rows)
        chosen = kernels.best_choices(rows, self.choices, kernels.NO_MASKS if legal is None else legal)
        return chosen.reshape(-1, *self.action_space.shape)

    def begin(self) -> Self:
        """An episode."""
        self.forward.start_again()
        return self


@torch.no_grad()
def as_rows(function: Callable[..., torch.Tensor], network: Any, *inputs: Any) -> dict[str, torch.Tensor]:
    output = function(network, *inputs)
    return {"rows": output.reshape(len(output), -1)}


def actor(model: BaseAlgorithm, *, deterministic: bool) -> Callable[[], Actor]:
    """A function that gives the policy for one episode, with its memory if it is recurrent."""
    if deterministic and (compiled := deterministic_actor(model)) is not None:
        return compiled.begin
    if not deterministic and _samples_by_logits(model) and (compiled := deterministic_actor(model)) is not None:
        return lambda: partial(_sampled, compiled.begin().forward, _torch_actor(model, deterministic))
    return partial(_torch_actor, model, deterministic)


def deterministic_actor(model: BaseAlgorithm) -> TapedActor | None:
    """`model.predict(batch, deterministic=True)[0]`. None where only torch can do it."""
    if not isinstance(policy := model.policy, _TRACEABLE):
        return None
    try:
        require_not_overridden(model, "predict")
        require_not_overridden(policy, "obs_to_tensor")
        if isinstance(policy, RecurrentActorCriticPolicy):
            require_traceable(policy)
        if type(policy).predict not in (BasePolicy.predict, RecurrentActorCriticPolicy.predict):
            return None
        return TapedActor(policy)
    except UnsupportedError:
        return None


def copy_for_acting(policy: BasePolicy) -> BasePolicy:
    """Without the optimisers, and without the last forward pass's distribution, whose graph cannot be copied."""
    spare = [getattr(module, "optimizer", None) for module in policy.modules()]
    spare += [parameter.grad for parameter in policy.parameters()]
    for holder in (getattr(module, "action_dist", None) for module in policy.modules()):
        spare += [getattr(holder, name, None) for name in ("distribution", "distributions", "gaussian_actions")]
    return copy.deepcopy(policy, dict.fromkeys(map(id, spare)))


def _samples_by_logits(model: BaseAlgorithm) -> bool:
    """Only for pictures, where the network is most of a step. On Atari, evaluation samples its actions."""
    is_plain = type(model.policy) in (ActorCriticPolicy, ActorCriticCnnPolicy) and is_large(model.observation_space)
    return is_plain and isinstance(model.action_space, spaces.Discrete)


def _sampled(forward: Forward, in_torch: Actor, observations: Any, legal: np.ndarray | None = None) -> np.ndarray:
    """With the draw that `predict` would make."""
    if legal is not None:
        return in_torch(observations, legal)
    return (
        torch.multinomial(torch.from_numpy(forward(observations)).softmax(dim=1), 1, replacement=True).numpy().ravel()
    )


def _torch_actor(model: BaseAlgorithm, deterministic: bool) -> Actor:
    memory, steps = None, itertools.count()

    def predict(observations: Any, legal: np.ndarray | None = None) -> np.ndarray:
        nonlocal memory
        masks = {} if legal is None else {"action_masks": legal}
        starting, step = np.full(len(next(iter(parts_of(observations).values()))), memory is None), next(steps)
        is_due = step == 0 or (model.sde_sample_freq > 0 and step % model.sde_sample_freq == 0)
        if model.use_sde and not deterministic and is_due:  # `predict` would keep one draw for all episodes
            with torch.no_grad():
                cast(Any, model.policy).reset_noise(len(starting))
        actions, memory = model.predict(observations, memory, starting, deterministic=deterministic, **masks)
        return actions

    return predict


def action_bounds(space: spaces.Box) -> np.ndarray:
    """(2, parts): the lows and the highs, in the type that the environment gets its actions in."""
    return np.array([space.low.ravel(), space.high.ravel()], np.result_type(space.dtype, np.float32))


def bounds_fitter(space: spaces.Box, *, is_squashed: bool) -> Callable[[np.ndarray], np.ndarray]:
    """From rows of a policy's output to a new array of actions. Raises DivergedError."""
    bounds, shape, fit = action_bounds(space), (-1, *space.shape), kernels.fit_to_bounds
    precompile(partial(fit, NO_ROWS, bounds, is_squashed, bounds))

    def fitted(rows: np.ndarray) -> np.ndarray:
        fit(rows, bounds, is_squashed, actions := np.empty(rows.shape, bounds.dtype))
        return actions if len(shape) == 2 else actions.reshape(shape)

    return fitted


def action_choices(space: spaces.Space[Any]) -> np.ndarray:
    """The number of choices in each part of a discrete action."""
    if isinstance(space, spaces.Discrete):
        return np.array([space.n], np.int64)
    if isinstance(space, spaces.MultiDiscrete) and space.nvec.ndim == 1:
        return np.array(space.nvec, np.int64)
    raise UnsupportedError(f"the action space is {type(space).__name__}")


def value_network(policy: Any) -> Any:
    return policy.quantile_net if isinstance(policy, QRDQNPolicy) else policy.q_net


def preferences_of(policy: Any, observations: Any, *memory: torch.Tensor) -> torch.Tensor:
    """A number for each discrete action, of which the highest is the deterministic choice."""
    if isinstance(policy, _BY_VALUES):
        values: torch.Tensor = value_network(policy)(observations)
        return values.mean(dim=1) if isinstance(policy, QRDQNPolicy) else values
    parts = _called(policy.get_distribution, policy, observations, *memory).distribution
    return torch.cat([part.logits for part in (parts if isinstance(parts, list) else [parts])], dim=1)


def _likeliest_actions(policy: Any, observations: Any, *memory: torch.Tensor) -> Any:
    return _called(partial(policy._predict, deterministic=True), policy, observations, *memory)


def _called(method: Callable[..., Any], policy: Any, observations: Any, memory: torch.Tensor | None = None) -> Any:
    if memory is None:
        return method(observations)
    with our_sequences(policy):
        result, states = method(observations, tuple(memory), torch.zeros(memory.shape[2]))
    memory.copy_(torch.stack(states))
    return result


def _require_plain_choosing(policy: Any) -> None:
    require_not_overridden(policy, "_predict")
    if isinstance(policy, _BY_VALUES):
        require_not_overridden(value_network(policy), "_predict")
    else:
        require_not_overridden(policy.action_dist, "mode")
