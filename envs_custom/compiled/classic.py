"""Simulators for Gymnasium's five classic tasks. They read every setting from the environment itself."""

from functools import cache
from operator import attrgetter
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.envs import classic_control

from rlathlon.common.kernels.calls import bits_of, precompile_simulate, simulate
from rlathlon.common.simulators import Simulator
from rlathlon.common.spaces import same_spaces
from rlathlon.envs_custom.compiled import classic_steps

_KNOWN_VERSION = "1.4."
_TRIAL_STEPS = 200


class _Classic(Simulator):
    """A subclass names the environment's attributes that its kernel reads."""

    _kernel: ClassVar[Any]
    _size: ClassVar[int]
    _settings: ClassVar[str]
    _more: ClassVar[list[Any]] = []  # other fields of the record
    _required: ClassVar[dict[str, Any]] = {}  # attributes for whose other values there is no compiled code
    _state_types: ClassVar[tuple[Any, ...]] = (np.float64,)
    _layout: ClassVar[np.dtype[Any]]
    _read: ClassVar[Any]

    def __init_subclass__(cls) -> None:
        names = cls._settings.split()
        fields = [("state", float, cls._size), ("two", float), *((name, float) for name in names), *cls._more]
        cls._layout, cls._read = np.dtype(fields, align=True), attrgetter(*names)

    def __init__(self, env: Any) -> None:
        super().__init__(env, type(self)._kernel, np.zeros(1, self._layout))
        self._kind: type = type(env)

    def prepare(self) -> None:
        _passes_trial(self._kind)

    def is_faithful(self) -> bool:
        env = self.env
        return (
            # NumPy's own kinds of number would change the precision of Gymnasium's arithmetic.
            {*map(type, self._read(env))} <= {float, int, bool}
            and all(getattr(env, name) == value for name, value in self._required.items())
            and np.asarray(getattr(env, "state", None)).dtype in self._state_types
            and np.shape(env.state) == (self._size,)
            and same_spaces(env.action_space, _pristine(self._kind).action_space)
            and _passes_trial(self._kind)
        )

    def load(self) -> None:
        self.record[0] = self.env.state, 2.0, *self._read(self.env), *self._more_values()

    def _more_values(self) -> tuple[Any, ...]:
        return ()

    def store(self) -> None:
        self.env.state = self.record["state"][0].copy()


class _CartPole(_Classic):
    _kernel, _size = classic_steps.cart_pole, 4
    _settings = (
        "gravity masspole total_mass length polemass_length force_mag tau theta_threshold_radians x_threshold "
        "_sutton_barto_reward"
    )
    _required: ClassVar[dict[str, Any]] = {"kinematics_integrator": "euler", "steps_beyond_terminated": None}


class _Pendulum(_Classic):
    _kernel, _size, _settings = classic_steps.pendulum, 2, "g m l dt max_speed max_torque"
    _more: ClassVar[list[Any]] = [("torque", np.float32)]

    def _more_values(self) -> tuple[Any, ...]:
        return (0,)

    def store(self) -> None:
        super().store()
        self.env.last_u = self.record["torque"][0]  # its pictures show it


class _Acrobot(_Classic):
    _kernel, _size, _state_types = classic_steps.acrobot, 4, (np.float64, np.float32)
    _settings = "dt LINK_LENGTH_1 LINK_MASS_1 LINK_MASS_2 LINK_COM_POS_1 LINK_COM_POS_2 LINK_MOI MAX_VEL_1 MAX_VEL_2"
    _more: ClassVar[list[Any]] = [("AVAIL_TORQUE", float, 3)]
    _required: ClassVar[dict[str, Any]] = {"book_or_nips": "book", "torque_noise_max": 0}

    def is_faithful(self) -> bool:
        torques = self.env.AVAIL_TORQUE
        return len(torques) == 3 and {*map(type, torques)} <= {float, int} and super().is_faithful()

    def _more_values(self) -> tuple[Any, ...]:
        return (self.env.AVAIL_TORQUE,)


class _MountainCar(_Classic):
    _kernel, _size = classic_steps.mountain_car, 2
    _settings = "min_position max_position max_speed goal_position goal_velocity force gravity"


class _ContinuousMountainCar(_Classic):
    _kernel, _size, _state_types = classic_steps.continuous_mountain_car, 2, (np.float64, np.float32)
    _settings = "goal_position goal_velocity power min_position max_position max_speed"
    _more: ClassVar[list[Any]] = [("is_float32", bool)]
    # Where a limit is hit, Gymnasium goes on with a Python number. The kernel follows that for these limits only.
    _required: ClassVar[dict[str, Any]] = {
        "min_action": -1,
        "max_action": 1,
        "min_position": -1.2,
        "max_position": 0.6,
        "goal_position": 0.45,
    }

    def _more_values(self) -> tuple[Any, ...]:
        return (np.asarray(self.env.state).dtype == np.float32,)

    def store(self) -> None:
        self.env.state = self.record["state"][0].astype(np.float32)


SIMULATORS: dict[type, type[_Classic]] = {
    classic_control.AcrobotEnv: _Acrobot,
    classic_control.CartPoleEnv: _CartPole,
    classic_control.Continuous_MountainCarEnv: _ContinuousMountainCar,
    classic_control.MountainCarEnv: _MountainCar,
    classic_control.PendulumEnv: _Pendulum,
}


@cache
def _pristine(kind: type) -> Any:
    return kind()


@cache
def _passes_trial(kind: type) -> bool:
    """On another processor, NumPy may round a sine otherwise than the C library does."""
    if not gym.__version__.startswith(_KNOWN_VERSION):
        return False
    precompile_simulate()
    simulator = SIMULATORS[kind](env := kind())
    env.reset(seed=0)
    env.action_space.seed(0)
    address, seen = simulator.address(), np.empty(env.observation_space.shape)
    for _ in range(_TRIAL_STEPS):
        simulator.load()
        action, state = env.action_space.sample(), simulator.record.ctypes.data
        outcome = simulate(address, state, np.array(action, float, ndmin=1), bits_of(simulator.bits()), seen)
        observation, *expected, _ = env.step(action)
        is_same_state = np.array_equal(simulator.record["state"][0], env.state)
        if not (is_same_state and list(outcome) == expected and np.array_equal(seen.astype(np.float32), observation)):
            return False
        if outcome[1]:
            env.reset()
    return True
