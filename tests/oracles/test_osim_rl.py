"""Our stepping beside osim-rl 2.1.5's, on the same OpenSim: `tox -e osim`."""

import importlib
import sys

import gymnasium
import numpy as np
import pytest

import rlathlon
from rlathlon.envs_custom.muscle.opensim_body import opensim

pytestmark = pytest.mark.filterwarnings("ignore:.*precision lowered")

FRAMES, TOLERANCE = 30, 1e-4


@pytest.fixture
def osim(monkeypatch):
    """It was written for gym, and for an OpenSim that took a muscle's index where 4.6 wants its name."""
    for name in ("gym", "gym.spaces"):
        monkeypatch.setitem(sys.modules, name, importlib.import_module(name.replace("gym", gymnasium.__name__)))
    controller, names = opensim().PrescribedController, []
    add, prescribe = controller.addActuator, controller.prescribeControlForActuator
    monkeypatch.setattr(controller, "addActuator", lambda own, part: (names.append(part.getName()), add(own, part)))
    monkeypatch.setattr(controller, "prescribeControlForActuator", lambda own, _, rule: prescribe(own, names[-1], rule))
    return importlib.import_module("osim.env.osim")


def excitations(count):
    return np.random.default_rng(0).uniform(size=(FRAMES // 5, count)).repeat(5, axis=0)


def state_of(model, state):
    """Every coordinate, and every muscle's activation and fibre length."""
    muscles = [[muscle.getActivation(state), muscle.getFiberLength(state)] for muscle in model.getMuscles()]
    return [*(angle.getValue(state) for angle in model.getCoordinateSet()), *np.ravel(muscles)]


# At the challenge's accuracy, each side's own error in an activation is near 1e-4. The first 10 are coordinates.
@pytest.mark.parametrize(("accuracy", "compared"), [(5e-5, 10), (5e-6, None)])
def test_run(accuracy, compared, osim, monkeypatch):
    """Its L2RunEnv has the body of the 2017 task, with other rules. So the physics alone is compared."""
    monkeypatch.setattr(opensim().Model, "equilibrateMuscles", lambda *_: None)  # that came after 2017
    theirs = osim.L2RunEnv(visualize=False, integrator_accuracy=accuracy)
    ours = rlathlon.make("muscle/Run", difficulty=0, frame_skip=1, accuracy=accuracy).unwrapped
    theirs.reset(), ours.reset()
    start = state_of(ours._body.model, ours._body.state)
    for action in excitations(18):
        theirs.step(action), ours.step(action)
        states = [state_of(body.model, body.state)[:compared] for body in (ours._body, theirs.osim_model)]
        np.testing.assert_allclose(*states, rtol=0, atol=TOLERANCE)
    assert abs(np.subtract(states[0][:10], start[:10])).max() > 0.1


@pytest.mark.parametrize(
    ("model", "prosthetic", "difficulty"),
    [("3D", True, 0), ("3D", True, 1), ("2D", True, 0), ("3D", False, 0), ("2D", False, 1)],
)
def test_prosthetics(model, prosthetic, difficulty, osim):
    theirs = osim.ProstheticsEnv(visualize=False, integrator_accuracy=5e-5)
    theirs.change_model(model=model, prosthetic=prosthetic, difficulty=difficulty)
    ours = rlathlon.make("muscle/Prosthetics", model=model, prosthetic=prosthetic, difficulty=difficulty).unwrapped
    first = theirs.reset()
    np.testing.assert_allclose(ours.reset(seed=0)[0][: len(first)], first, rtol=TOLERANCE, atol=TOLERANCE)
    for action in excitations(len(ours.muscle_names)):
        (expected, expected_reward, *_), (observation, reward, *_) = theirs.step(action), ours.step(action)
        states = [state_of(body.model, body.state) for body in (ours._body, theirs.osim_model)]
        np.testing.assert_allclose(*states, rtol=0, atol=TOLERANCE)
        np.testing.assert_allclose(observation[: len(expected)], expected, rtol=TOLERANCE, atol=TOLERANCE)
        assert reward == pytest.approx(expected_reward, abs=TOLERANCE)
