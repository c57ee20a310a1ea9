import csv
from pathlib import Path

import cv2
import numpy as np
import pytest

import rlathlon
from rlathlon.envs_custom.malmo.hill import GOAL, PLAIN, REACH, SUMMIT, has_a_safe_way_down

WAYS = [(0, -1), (1, 0), (0, 1), (-1, 0)]


def test_the_best_and_the_worst_cliff_walk():
    env = rlathlon.make("malmo/CliffWalking")
    env.reset()
    steps = [env.step(action) for action in [0, *[1] * 11, 2]]
    assert (sum(step[1] for step in steps), steps[-1][2], steps[-1][4]["is_success"]) == (87, True, True)
    seen = dict(zip(env.unwrapped.observation_names, env.reset()[0], strict=True))
    assert [seen[f"floor[5].{what}"] for what in ("solid", "lava", "gold_block")] == [0, 1, 0]
    _, reward, has_ended, _, info = env.step(1)
    assert (reward, has_ended, info["is_success"]) == (-101, True, False)


def test_hill_descent_follows_its_height_map():
    env, generator, kinds = rlathlon.make("malmo/HillDescent"), np.random.default_rng(0), set()
    near = [(x, z) for z in range(-2, 3) for x in range(-2, 3) if 0 < abs(x) + abs(z) <= 2]
    for seed in range(40):
        observation, tops = env.reset(seed=seed)[0], np.pad(env.unwrapped.hill.tops, 2, constant_values=PLAIN)
        x, z, life, is_over = REACH + 2, REACH + 2, 20, False
        while not is_over:
            assert observation.tolist() == [np.clip(tops[z + s, x + e] - tops[z, x], -9, 2) for e, s in near]
            east, south = WAYS[action := generator.choice(4, p=[0.1, 0.4, 0.4, 0.1])]
            observation, reward, has_ended, is_cut_off, info = env.step(action)
            drop, is_over = tops[z, x] - tops[z + south, x + east], has_ended or is_cut_off
            damage = min(life, max(0, drop - 3))
            x, z, life = (x, z, life) if drop < -1 else (x + east, z + south, life - damage)
            assert reward == (-1000 if drop < -1 else 2 * drop - 50 * damage - 1)
            is_down = life > 0 and tops[z, x] <= GOAL
            assert (has_ended, info["is_success"], info["unharmed"]) == (
                is_down or not life,
                is_down,
                is_down and life == 20,
            )
            kinds.add(
                "blocked"
                if drop < -1
                else "jump"
                if drop < 0
                else "dead"
                if not life
                else "hurt"
                if damage
                else is_down
            )
    assert kinds == {"blocked", "jump", "dead", "hurt", True, False}


def test_a_safe_way_down():
    tops = np.full((2 * REACH + 1,) * 2, PLAIN)
    tops[REACH, REACH:] = np.maximum(PLAIN, SUMMIT - 3 * np.arange(REACH + 1))
    assert has_a_safe_way_down(tops)
    tops[REACH, REACH + 4] -= 1
    assert not has_a_safe_way_down(tops)


def test_the_moves_are_saved_and_drawn():
    for _ in range(2):  # a second environment adds to the folder
        with rlathlon.make("malmo/HillDescent", moves_folder="out/moves") as env:
            env.reset(seed=0)
            env.unwrapped.save_moves("before.png")
            _, reward, _, _, info = env.step(1)
            env.reset(seed=1)
    assert sorted(path.name for path in Path("out/moves").iterdir())[1:3] == ["episode-0001.png", "episode-0002.csv"]
    rows = list(csv.DictReader(Path("out/moves/episode-0002.csv").read_text().splitlines()))
    assert [(row["command"], float(row["x"]), float(row["reward"])) for row in rows] == [
        ("", 0.5, 0),
        ("moveeast 1", info["XPos"], reward),
    ]
    changed = np.argwhere((cv2.imread("before.png") != cv2.imread("out/moves/episode-0001.png")).any(axis=2))
    assert changed.mean(axis=0) / 10 - REACH == pytest.approx([0.5, 1], abs=0.3)
    with pytest.raises(rlathlon.InputError, match="neither"):
        env.unwrapped.save_moves("moves.txt")
