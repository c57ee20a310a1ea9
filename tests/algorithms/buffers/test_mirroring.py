"""`mirror`, for every learner with replay."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from rlathlon import Mirror, Symmetry
from rlathlon.algorithms import DARC, DDPG, DQN, OMPO, QRDQN, SAC, TD3, TQC, CrossQ
from rlathlon.algorithms.buffers.replay import ReplayBatch, torch_batch
from tests.helpers import flat_parameters, on_the_torch_path, relative_error
from tests.slider import Slider


class Stepper(Slider):
    """It steps left, stays or steps right, and may not step away from 0 beyond 1."""

    action_space, symmetry = gym.spaces.Discrete(3), Symmetry(Slider.symmetry.observations, Mirror([2, 1, 0]))

    def step(self, action):
        return super().step([action == 0, float(action == 2)])


class FencedStepper(Stepper):
    def action_masks(self):
        return np.array([self._place > -1, True, self._place < 1])


def quick(kind, env=None, **changes):
    env = env or (Stepper if kind in (DQN, QRDQN) else Slider)((0.5, 2))
    arguments = {"batch_size": 16, "learning_starts": 40, "buffer_size": 3000, "gradient_steps": 1, "train_freq": 1}
    arguments |= {"source_env": Slider(), "source_ratio": 1} if kind is DARC else {}
    return kind(
        "MlpPolicy", env, **arguments | {"seed": 0, "mirror": True, "policy_kwargs": {"net_arch": [16]}} | changes
    )


@pytest.mark.parametrize("kind", [DQN, QRDQN, DDPG, TD3, SAC, TQC, CrossQ, OMPO, DARC])
def test_each_learners_losses_get_the_images_compiled_as_in_torch(kind):
    ours, reference = quick(kind).learn(40), on_the_torch_path(quick(kind).learn(40))
    seen, update = [], reference._update
    reference._update = lambda batch, is_whole: seen.append(batch) or update(batch, is_whole)
    for model in (ours, reference):
        model.train(3, 16)
    assert ours.backend == "compiled"
    assert dict(ours.logger.name_to_value) == pytest.approx(dict(reference.logger.name_to_value), rel=2e-3, abs=1e-5)
    plain, image = seen[-1].each(lambda part: part[:16]), seen[-1].each(lambda part: part[16:])
    flip = torch.tensor([-1.0, 1.0])
    expected = plain._replace(
        observations=plain.observations * flip,
        next_observations=plain.next_observations * flip,
        actions=2 - plain.actions if kind in (DQN, QRDQN) else plain.actions.flip(1),
        start_observations=plain.start_observations * flip if kind is OMPO else None,
    )
    torch.testing.assert_close(image, expected)


@pytest.mark.parametrize("normalize", [False, True])
def test_dqn_learns_the_side_that_it_has_hardly_seen(normalize):
    venv = make_vec_env(lambda: Stepper((1.5, 2)))
    venv = VecNormalize(venv, norm_reward=False) if normalize else venv
    learning = {"gamma": 0.5, "learning_rate": 3e-3, "target_update_interval": 100, "prioritized_replay": True}
    model = quick(DQN, venv, batch_size=64, **learning).learn(2000)
    assert model.replay_buffer.observations[:, 0, 0].min() > -1.5
    states = np.float32([[-1.8, 0], [1.8, 0]])
    assert model.predict(venv.normalize_obs(states) if normalize else states, deterministic=True)[0].tolist() == [2, 0]


def test_under_vecnormalize_the_image_is_that_of_the_tasks_own_values():
    """The tape must follow the statistics, which move on after it has been traced."""

    def normalized():
        return quick(SAC, VecNormalize(make_vec_env(lambda: Slider((0.5, 2)), seed=0), clip_obs=5))

    ours, reference = normalized().learn(120), on_the_torch_path(normalized()).learn(120)
    assert ours.backend == "compiled"
    assert relative_error(flat_parameters(ours.policy), flat_parameters(reference.policy)) < 1e-3
    normalizer, buffer = ours.get_vec_normalize_env(), ours.replay_buffer
    doubled = ours._for_losses(torch_batch(buffer, normalizer, np.arange(100)))
    expected = normalizer.normalize_obs(buffer.observations[:100, 0] * [-1, 1])
    np.testing.assert_allclose(doubled.observations[100:], expected, atol=1e-4)
    assert (expected == -5).any()


def test_action_masks_change_sides_too():
    model = quick(DQN, FencedStepper((1.2, 2))).learn(60)
    batch = ReplayBatch(*model.replay_buffer.sample(1))._replace(next_action_masks=torch.tensor([[True, True, False]]))
    assert model._for_losses(batch).next_action_masks.tolist() == [[True, True, False], [False, True, True]]
    assert (model.trained_with_masks, model.backend) == (True, "compiled")


def test_a_loaded_model_finds_the_symmetry_again():
    quick(SAC).learn(50).save("model")
    assert SAC.load("model").predict(np.zeros(2))[0].shape == (2,)
    with pytest.raises(ValueError, match="declares a symmetry"):
        SAC.load("model", type("Lopsided", (Slider,), {"symmetry": None})())


@pytest.mark.parametrize("actions", [Mirror([1, 0]), Mirror([2, 1, 0], [1, -1, 1])])
def test_discrete_actions_need_an_image_each(actions):
    with pytest.raises(ValueError, match="each of the 3 actions"):
        quick(DQN, type("Odd", (Stepper,), {"symmetry": Symmetry(Slider.symmetry.observations, actions)})())
