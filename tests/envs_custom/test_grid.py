from pathlib import Path

import numpy as np
import pytest

import rlathlon
from rlathlon.adapters import find_task


def expectations(env, policy):
    """The chance of success and the mean path score, from the environment's own steps with no slip."""
    chances, success, score, slip = {env.reset()[0].tobytes(): 1.0}, 0.0, 0.0, env.slip
    places, env.slip = {seen.tobytes(): (cell, seen) for cell, seen in env.landmarks().items()}, 0
    for step in range(100):
        following = {}
        for key, chance in chances.items():
            cell, seen = places[key]
            wanted = policy(seen)
            for move, share in enumerate(wanted * (1 - slip) + (1 - wanted) * slip / 3):
                env.cell, env.steps = cell, step
                after, reward, has_ended, _, info = env.step(move)
                success, score = success + chance * share * reward, score + chance * share * info["path_score"]
                if not has_ended:
                    following[after.tobytes()] = following.get(after.tobytes(), 0) + chance * share
        chances = following
    return success, score


def test_lava_worlds_exact_values():
    env, plan = rlathlon.make("grid/LavaWorld").unwrapped, find_task("grid/LavaWorld").planner()
    assert (env.shortest_path, len(env.landmarks())) == (24, 66)
    assert expectations(env, lambda seen: np.eye(4)[plan(seen[None])[0]]) == pytest.approx((0.8310, 0.8125), abs=5e-5)
    assert expectations(env, lambda _: np.full(4, 0.25)) == pytest.approx((6.5e-9, 4.8e-9), rel=0.02)
    assert env.reset()[0].mean(axis=(0, 1)) == pytest.approx([0.008264, 0.008264, 0.446281], abs=1e-6)


def test_a_slip_is_one_of_the_other_three_moves():
    env, cells = rlathlon.make("grid/LavaWorld", map=["G..", ".S.", "..."], slip=0.3), []
    env.reset(seed=0)
    for _ in range(4000):
        env.reset()
        cells.append(env.step(0)[0][..., 0].argmax())
    assert np.bincount(cells)[[7, 1, 5, 3]] / 4000 == pytest.approx([0.7, 0.1, 0.1, 0.1], abs=0.02)


def test_only_a_true_end_is_blank():
    env = rlathlon.make("grid/LavaWorld", map="S..G", slip=0, max_episode_steps=2)
    env.reset()
    assert [(step[0].any(), *step[2:4]) for step in (env.step(2), env.step(2))] == [(1, False, False), (1, False, True)]
    env.reset()
    assert [(step[0].any(), *step[1:3]) for step in [env.step(1)]] == [(False, 0, True)]  # off the map


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_map_is_the_same_however_it_is_given(encoding):
    Path("my map.txt").write_bytes("\r\ns.#  \r\n..G\r\n\r\n".encode(encoding))
    tasks = [find_task("grid/LavaWorld", {"map": given}) for given in ("my map.txt", "S . #\n. . G\n", ["S.#", "..G"])]
    assert [task.identity()["options"] for task in tasks] == [{"map": ["S.#", "..G"]}] * 3


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["S.", "G"], "row 2 has 1 cells"),
        (["S#G"], "no way leads"),
        (["SSG"], "exactly one S"),
        (["S.x", "..G"], "row 1 has 'X'"),
        (["S.G", None], "in quotes"),
        ("nowhere.txt", "cannot be read"),
        ([], "exactly one S"),
    ],
)
def test_bad_maps(rows, message):
    with pytest.raises(rlathlon.InputError, match=f"map: .*{message}"):
        rlathlon.make("grid/LavaWorld", map=rows)
