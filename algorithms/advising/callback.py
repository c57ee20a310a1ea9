"""Puts a teacher's actions in place of a DQN's (Ilhan et al. 2022)."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from rlathlon.algorithms.advising.settings import Asking
from rlathlon.algorithms.advising.student import Student
from rlathlon.algorithms.base.q_learning import QLearning
from rlathlon.algorithms.binding.acting import Actor, actor
from rlathlon.algorithms.masking.masks import heeds_masks
from rlathlon.common.seeding import Role, derive_seed

PERIODS = 5


@dataclass
class Period:
    """A fifth of the run. Each list has a value for each landmark."""

    visits: list[int]
    advice: list[int]
    end: int = 0
    uncertainty: list[float] = field(default_factory=list)  # at its end


def teacher_of(model: BaseAlgorithm, normalize: Any = None) -> Actor:
    """`normalize` prepares observations as the model is used to. By default, its own VecNormalize does."""
    if isinstance(model.policy, RecurrentActorCriticPolicy):
        raise ValueError("a recurrent teacher would have to see every step, and it is asked about only some")
    if normalize is None and (own := model.get_vec_normalize_env()) is not None:
        normalize = own.normalize_obs
    act, takes_masks = actor(model, deterministic=True)(), heeds_masks(model)
    return lambda seen, legal=None: act(normalize(seen) if normalize else seen, legal if takes_masks else None)


def require_a_student(model: BaseAlgorithm, asking: Asking) -> None:
    """Raises ValueError."""
    if not isinstance(model, QLearning):
        raise ValueError(f"only our DQN and QRDQN take advice, and not {type(model).__name__}")
    space = model.observation_space
    if isinstance(space, spaces.Dict) or (asking.needs_networks and isinstance(space, spaces.Discrete)):
        raise ValueError(f"it needs arrays as observations, and not {type(space).__name__}")
    model._insist_on_plain_replay("advising")


class Advising(BaseCallback):
    """A callback that lets DQN or QRDQN ask a teacher for its action.

    The other keyword arguments are the keys of a suite's `advising`.

    :param teacher: A model, or a function from a batch of observations to actions. It sees them before VecNormalize. On
        a task with action masks, it gets those as a second argument.
    :param landmarks: Observations by name, whose visits, advice and uncertainty are kept in `periods`.
    """

    needs_steps = False
    model: QLearning

    def __init__(self, teacher: Any, *, landmarks: Mapping[Any, np.ndarray] | None = None, **asking: Any) -> None:
        super().__init__()
        self._teacher = teacher_of(teacher) if isinstance(teacher, BaseAlgorithm) else teacher
        self.asking, self.landmarks = Asking(**asking), dict(landmarks or {})
        self._places = {seen.tobytes(): index for index, seen in enumerate(self.landmarks.values())}
        self.student: Student | None = None
        self.periods: list[Period] = []
        self._studied = 0  # the learner's updates so far

    def state(self) -> Any:
        """Return what a checkpoint keeps of it."""
        return copy.deepcopy((self.student, self.periods, self._studied))

    def restore(self, state: Any) -> None:
        """Go back to what `state` returned."""
        self.student, self.periods, self._studied = copy.deepcopy(state)

    def _on_training_start(self) -> None:
        model: Any = self.model
        require_a_student(model, self.asking)
        if self.student is None:
            seed = np.random.randint(2**31) if model.seed is None else derive_seed(model.seed, Role.ADVISING)
            self.student, self._studied = Student(self.asking, int(model.action_space.n), seed), model._n_updates
        model._advise = self._advise

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        model, student = self.model, self.student
        assert student is not None
        for _ in range((model._n_updates - self._studied) * student.may_ask):
            student.study(model.replay_buffer, model.batch_size, model.gamma)
        self._studied = model._n_updates
        self.logger.record("advice/used", student.used)
        self.logger.record("advice/in_replay", len(student.advised))

    def _on_training_end(self) -> None:
        self.model._advise = None
        self._close_period()

    def _advise(self, actions: np.ndarray) -> np.ndarray:
        model, student = self.model, self.student
        assert student is not None
        seen: Any = model._last_obs if model._vec_normalize_env is None else model._last_original_obs
        first_slot, steps = model.replay_buffer.pos * model.n_envs, model.num_timesteps
        if self.landmarks and len(self.periods) <= min(PERIODS - 1, PERIODS * steps // model._total_timesteps):
            self._close_period()
            self.periods.append(Period([0] * len(self._places), [0] * len(self._places)))
        asks = [student.asks(first_slot + env, np.asarray(seen[env]), steps) for env in range(model.n_envs)]
        for observation, is_advised in zip(seen, asks, strict=True) if self.landmarks else ():
            if (place := self._places.get(observation.tobytes())) is not None:
                self.periods[-1].visits[place] += 1
                self.periods[-1].advice[place] += is_advised
        if not any(asks):
            return actions
        masks = () if model._read_masks is None else (model._read_masks(),)
        advice = np.reshape(self._teacher(seen, *masks), actions.shape)
        if not all(map(model.action_space.contains, advice)):
            raise ValueError(f"the teacher advises {advice.tolist()}, and the actions are {model.action_space}")
        return np.where(asks, advice, actions)

    def _close_period(self) -> None:
        if self.periods and self.student is not None:
            signal = self.student.uncertainty(np.array(list(self.landmarks.values())))
            self.periods[-1].end = self.model.num_timesteps
            self.periods[-1].uncertainty = [] if signal is None else signal.tolist()
