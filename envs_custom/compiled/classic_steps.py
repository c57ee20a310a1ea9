"""The physics of the five classic tasks, rounded operation by operation as Gymnasium 1.4 rounds them.

NumPy squares a scalar with the C library's `pow`, which now and then differs from a product in the last digit. The
states therefore hold the exponent, as `two`, where the compiler cannot see it.
"""

import math
from typing import Any

import numpy as np

from rlathlon.common.jit import strict_kernel

Outcome = tuple[float, bool, bool]


@strict_kernel
def _within(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


@strict_kernel
def cart_pole(cart: Any, action: np.ndarray, generator: Any, observation: np.ndarray) -> Outcome:
    """Barto, Sutton and Anderson (1983), by Euler's method."""
    speed, angle, spin = cart.state[1], cart.state[2], cart.state[3]
    push = cart.force_mag if action[0] == 1 else -cart.force_mag
    sine, cosine, mass = math.sin(angle), math.cos(angle), cart.total_mass
    free = (push + cart.polemass_length * (spin * spin) * sine) / mass  # the acceleration, were the pole not to turn
    inertia = cart.length * (4 / 3 - cart.masspole * (cosine * cosine) / mass)
    turning = (cart.gravity * sine - cosine * free) / inertia
    rates = speed, free - cart.polemass_length * turning * cosine / mass, spin, turning
    for index in range(4):
        observation[index] = cart.state[index] = cart.state[index] + cart.tau * rates[index]
    has_failed = abs(cart.state[0]) > cart.x_threshold or abs(cart.state[2]) > cart.theta_threshold_radians
    return (-1.0 if has_failed else 0.0) if cart._sutton_barto_reward else 1.0, has_failed, False


@strict_kernel
def pendulum(rod: Any, action: np.ndarray, generator: Any, observation: np.ndarray) -> Outcome:
    """The torque is float32, and so is whatever is computed from it and constants alone."""
    angle, spin = rod.state[0], rod.state[1]
    rod.torque = torque = np.float32(_within(action[0], -rod.max_torque, rod.max_torque))
    from_upright = (angle + math.pi) % (2 * math.pi) - math.pi
    effort = np.float32(0.001) * torque ** np.float32(rod.two)
    cost = from_upright**rod.two + 0.1 * spin**rod.two + effort
    by_motor = np.float32(3 / (rod.m * rod.l**rod.two)) * torque
    spin += (3 * rod.g / (2 * rod.l) * math.sin(angle) + by_motor) * rod.dt
    observation[2] = rod.state[1] = spin = _within(spin, -rod.max_speed, rod.max_speed)
    rod.state[0] = angle = angle + spin * rod.dt
    observation[0], observation[1] = math.cos(angle), math.sin(angle)
    return -cost, False, False


@strict_kernel
def _acrobot_rates(arm: Any, at: Any, torque: float) -> Any:
    """Of the shoulder's and the elbow's angles and speeds, as in Sutton and Barto's book."""
    (shoulder, elbow, shoulder_spin, elbow_spin), two = at, arm.two
    upper, lower, reach, moment = arm.LINK_MASS_1, arm.LINK_MASS_2, arm.LINK_LENGTH_1, arm.LINK_MOI
    near, far = arm.LINK_COM_POS_1, arm.LINK_COM_POS_2  # the links' centres of mass
    sine, cosine = math.sin(elbow), math.cos(elbow)
    whole = upper * near**two + lower * (reach**two + far**two + 2 * reach * far * cosine) + moment + moment
    shared = lower * (far**two + reach * far * cosine) + moment
    on_elbow = lower * far * 9.8 * math.cos(shoulder + elbow - math.pi / 2)
    whirl = -lower * reach * far * elbow_spin**two * sine - 2 * lower * reach * far * elbow_spin * shoulder_spin * sine
    on_shoulder = whirl + (upper * near + lower * reach) * 9.8 * math.cos(shoulder - math.pi / 2) + on_elbow
    net = torque + shared / whole * on_shoulder - lower * reach * far * shoulder_spin**two * sine - on_elbow
    elbow_gain = net / (lower * far**two + moment - shared**two / whole)
    return shoulder_spin, elbow_spin, -(shared * elbow_gain + on_shoulder) / whole, elbow_gain


@strict_kernel
def _ahead(at: Any, time: float, rates: Any) -> Any:
    return at[0] + time * rates[0], at[1] + time * rates[1], at[2] + time * rates[2], at[3] + time * rates[3]


@strict_kernel
def _wrapped(angle: float) -> float:
    while math.isfinite(angle) and abs(angle) > math.pi:
        angle -= math.copysign(2 * math.pi, angle)
    return angle


@strict_kernel
def acrobot(arm: Any, action: np.ndarray, generator: Any, observation: np.ndarray) -> Outcome:
    """One step of the classic Runge-Kutta method."""
    state, torque = arm.state, arm.AVAIL_TORQUE[int(action[0])]
    start = state[0], state[1], state[2], state[3]
    first = _acrobot_rates(arm, start, torque)
    second = _acrobot_rates(arm, _ahead(start, arm.dt / 2, first), torque)
    third = _acrobot_rates(arm, _ahead(start, arm.dt / 2, second), torque)
    fourth = _acrobot_rates(arm, _ahead(start, arm.dt, third), torque)
    end = _ahead(start, arm.dt / 6, _ahead(_ahead(_ahead(first, 2.0, second), 2.0, third), 1.0, fourth))
    for joint, limit in ((0, arm.MAX_VEL_1), (1, arm.MAX_VEL_2)):
        state[joint] = angle = _wrapped(end[joint])
        observation[2 * joint], observation[2 * joint + 1] = math.cos(angle), math.sin(angle)
        observation[4 + joint] = state[2 + joint] = _within(end[2 + joint], -limit, limit)
    is_high = -math.cos(state[0]) - math.cos(state[1] + state[0]) > 1
    return 0.0 if is_high else -1.0, is_high, False


@strict_kernel
def mountain_car(car: Any, action: np.ndarray, generator: Any, observation: np.ndarray) -> Outcome:
    """Moore (1990)."""
    gain = (action[0] - 1) * car.force - math.cos(3 * car.state[0]) * car.gravity
    speed = _within(car.state[1] + gain, -car.max_speed, car.max_speed)
    observation[0] = car.state[0] = place = _within(car.state[0] + speed, car.min_position, car.max_position)
    observation[1] = car.state[1] = speed = 0.0 if place == car.min_position and speed < 0 else speed
    return -1.0, place >= car.goal_position and speed >= car.goal_velocity, False


@strict_kernel
def _as_kept(car: Any, value: float) -> float:
    return np.float64(np.float32(value)) if car.is_float32 else value


@strict_kernel
def continuous_mountain_car(car: Any, action: np.ndarray, generator: Any, observation: np.ndarray) -> Outcome:
    """Gymnasium's state is float64 after a reset and float32 after a step, and its arithmetic follows that."""
    slope = np.float32(0.0025 * math.cos(_as_kept(car, 3 * car.state[0])))
    speed = _as_kept(car, car.state[1] + (np.float32(action[0]) * np.float32(car.power) - slope))
    needed_speed, limit = _as_kept(car, car.goal_velocity), _as_kept(car, car.max_speed)
    is_fast = speed >= needed_speed
    if abs(speed) > limit:  # the limit is a Python number, which is compared unrounded
        is_fast, speed = math.copysign(car.max_speed, speed) >= car.goal_velocity, math.copysign(limit, speed)
    wall = _as_kept(car, car.min_position)
    place = _within(_as_kept(car, car.state[0] + speed), wall, _as_kept(car, car.max_position))
    speed = 0.0 if place == wall and speed < 0 else speed
    has_arrived = is_fast and place >= _as_kept(car, car.goal_position)
    observation[0] = car.state[0] = np.float32(place)
    observation[1] = car.state[1] = np.float32(speed)
    car.is_float32 = True
    return (100.0 if has_arrived else 0.0) - action[0] ** car.two * 0.1, has_arrived, False
