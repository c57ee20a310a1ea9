"""Observations of whole numbers, such as a grid's planes."""

import numpy as np
import pytest
from stable_baselines3.common.callbacks import BaseCallback

import rlathlon
from rlathlon.algorithms import A2C, DQN, PPO, TRPO
from rlathlon.algorithms.advising.callback import teacher_of
from rlathlon.training.build import build_model
from rlathlon.training.params.reading import resolve_settings
from tests.helpers import Noise, box, flat_parameters


class Seen(BaseCallback):
    def __init__(self):
        super().__init__()
        self.observations = []

    def _on_step(self):
        self.observations.append(self.model._last_obs.copy())
        return True

    def _on_rollout_end(self):
        self.stored = self.model.rollout_buffer.observations.copy()


@pytest.mark.parametrize("algorithm", [PPO, A2C, TRPO, "sb3:PPO"])
def test_a_rollout_holds_what_the_normalizer_gave(algorithm):
    venv = rlathlon.make_vec("grid/LavaWorld", seed=0, normalize=True)
    if isinstance(algorithm, str):
        model = build_model(resolve_settings(algorithm, {"n_steps": 128}), venv, 0)
    else:
        model = algorithm("MlpPolicy", venv, n_steps=128, seed=0)
    model.learn(128, seen := Seen())
    assert seen.stored.min() < 0
    np.testing.assert_allclose(seen.stored, seen.observations, rtol=1e-6)


def test_random_shift_is_never_passed_over():
    planes = Noise(box(2, 5, 5, dtype=np.uint8, low=0, high=1), rlathlon.make("classic/CartPole").action_space)
    models = (DQN("MlpPolicy", planes, random_shift=pad, buffer_size=999, seed=0).learn(400) for pad in (0, 1))
    assert (np.subtract(*(flat_parameters(model.q_net) for model in models)) != 0).any()
    with pytest.raises(ValueError, match="channels first"):
        DQN("MlpPolicy", rlathlon.make("grid/LavaWorld"), random_shift=1, buffer_size=10)


def test_a_teacher_sees_through_its_own_normalizer():
    model = PPO("MlpPolicy", venv := rlathlon.make_vec("classic/CartPole", normalize=True), seed=0)
    venv.obs_rms.mean += [3, -3, 3, -3]
    raw = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)
    wanted, unscaled = (model.predict(seen, deterministic=True)[0] for seen in (venv.normalize_obs(raw), raw))
    assert teacher_of(model)(raw).tolist() == wanted.tolist() != unscaled.tolist()
