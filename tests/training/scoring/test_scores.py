from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

import rlathlon
from rlathlon.algorithms import DDPG
from rlathlon.common.files import read_json
from rlathlon.common.seeding import Role, derive_seed
from rlathlon.tracking.manifest import Manifest, Member
from tests.helpers import QUICK_PPO, advance_here, one_spec, saved_weights


def with_params(**params):
    return QUICK_PPO | {"params": QUICK_PPO["params"] | params}


def finish(spec, store):
    last = advance_here(spec, store.create())[-1]
    assert last.kind == "done", last.message
    folder = store.run(spec.id)
    return folder, read_json(folder.score(spec.evaluation.score_key))


def stock_returns(model_path, normalizer_path, seeds, frame_stack=1, **options):
    """Pendulum's returns, with nothing of ours."""
    venv = VecNormalize.load(normalizer_path, make_vec_env(lambda: gym.make("Pendulum-v1", **options)))
    venv.training = False
    venv, model, returns = VecFrameStack(venv, frame_stack), sb3.PPO.load(model_path), []
    for seed in seeds:
        venv.seed(seed)
        observation, done = venv.reset(), False
        while not done:
            observation, _, [done], [info] = venv.step(model.predict(observation, deterministic=True)[0])
        returns.append(info["episode"]["r"])
    return returns


def test_final_and_best_scores_are_what_stock_sb3_gets_from_the_files(store):
    task = {"id": "classic/Pendulum", "options": {"g": 2.0}}
    spec = one_spec(with_params(normalize=True, frame_stack=2, learning_rate=0.01), task, seeds=[7])
    folder, scored = finish(spec, store)
    final, periodic = (
        [derive_seed(7, role, i) for i in range(2)] for role in (Role.FINAL_EVALUATION, Role.PERIODIC_EVALUATION)
    )
    assert not set(final) & set(periodic)
    assert scored["returns"] == pytest.approx(stock_returns(*folder.final, final, 2, g=2.0), rel=1e-3)
    assert scored["returns"] != pytest.approx(stock_returns(*folder.final, final, 2), rel=1e-2)

    curve = {record.step: record.metrics["eval/score"] for record in folder.journal.records() if record.kind == "eval"}
    assert list(curve) == [0, 256, 512]
    assert read_json(folder.best_score) == {"step": max(curve, key=curve.get), "score": max(curve.values())}
    assert np.mean(stock_returns(*folder.best, periodic, 2, g=2.0)) == pytest.approx(max(curve.values()), rel=1e-3)
    assert np.mean(stock_returns(*folder.final, periodic, 2, g=2.0)) == pytest.approx(curve[512], rel=1e-3)
    assert rlathlon.evaluate(spec.id[:6], store=store.path)["returns"] == scored["returns"]
    assert rlathlon.evaluate(spec.id, store=store.path, best=True)["model"] == str(folder.best.model)


def test_options_success_rates_and_info_reach_both_curves(store):
    spec = one_spec(
        with_params(normalize=True), {"id": "tests.user_code:Goal-v0", "options": {"pay": 3}}, evaluation=None
    )
    folder, scored = finish(spec, store)
    train, evaluation = (record.metrics for record in folder.journal.records()[-2:])
    assert train["rollout/ep_rew_mean"] == evaluation["eval/score"] == scored["score"] == 15
    assert train["rollout/info/distance"] == evaluation["eval/info/distance"] == 3
    lucky = [np.random.default_rng(derive_seed(0, Role.FINAL_EVALUATION, i)).random() > 0.5 for i in range(20)]
    assert (scored["episodes"], scored["success_rate"]) == (20, np.mean(lucky))
    assert 0.3 < train["rollout/success_rate"] < 0.7


@pytest.mark.parametrize("algorithm", ["ppo", "sb3:PPO"])
def test_a_schedule_ends_at_zero_with_a_rollout_that_is_cut(algorithm, store):
    spec = one_spec(with_params(learning_rate="lin_1e-3") | {"id": algorithm}, steps=100)
    folder, _ = finish(spec, store)
    rates = {r.step: r.metrics["train/learning_rate"] for r in folder.journal.records() if r.kind == "train"}
    assert rates == pytest.approx({64: 3.6e-4, 100: 0})
    assert folder.status().steps == 100


def test_other_evaluation_settings_score_the_same_model_again(store):
    folder, first = finish(one_spec(), store)
    weights, written = saved_weights(folder.final.model), folder.final.model.stat().st_mtime_ns
    _, second = finish(one_spec(evaluation={"episodes": 6}), store)
    assert (second["episodes"], second["returns"][:2]) == (6, first["returns"])
    assert (saved_weights(folder.final.model), folder.final.model.stat().st_mtime_ns) == (weights, written)


def test_evaluate_scores_as_the_suite_that_ran_last(store):
    specs = [one_spec(evaluation={"episodes": episodes}) for episodes in (3, 1)]
    scores = [finish(spec, store)[1]["returns"] for spec in specs]
    for spec, returns in zip(specs, scores, strict=True):
        store.save_manifest(
            Manifest("suite", (Member(spec.id, "t", "a", 0, 512, "", spec.evaluation.score_key, None),))
        )
        assert rlathlon.evaluate(spec.id, store=store.path)["returns"] == returns


def test_action_masks_hold_in_evaluation(store):
    spec = one_spec(
        {"id": "sb3:MaskablePPO", "params": {"n_steps": 64}}, "tests.user_code:Masked-v0", 64, evaluation=None
    )
    assert finish(spec, store)[1]["returns"] == [1] * 20


@pytest.mark.parametrize(
    "algorithm",
    [
        {"id": "tests.user_code:OwnConstructor", "params": {"flavour": "mint"}},
        {
            "id": "sb3:DQN",
            "params": {"optimize_memory_usage": True, "replay_buffer_kwargs": {"handle_timeout_termination": False}},
        },
    ],
)
def test_what_trains_can_be_scored(algorithm, store):
    assert finish(one_spec(algorithm, steps=128), store)[1]["score"] > 5


def test_dqn_explores_at_step_zero_where_evaluation_samples(store):
    spec = one_spec({"id": "sb3:DQN"}, steps=4, evaluation={"episodes": 30, "deterministic": False})
    assert 17 < finish(spec, store)[0].journal.records()[0].metrics["eval/score"] < 30  # random play scores 24


def test_a_class_with_its_own_loop_is_still_evaluated(store):
    folder, _ = finish(one_spec({"id": "tests.user_code:OwnLoop"}), store)
    assert [record.step for record in folder.journal.records() if record.kind == "eval"] == [0, 256, 512]


@pytest.mark.parametrize(
    ("algorithm", "task", "cause"),
    [
        (QUICK_PPO | {"id": "tests.user_code:StopsEarly"}, "classic/CartPole", "returned at step 128 of 512"),
        (QUICK_PPO, {"id": "tests.user_code:Goal-v0", "options": {"pay": float("inf")}}, "DivergedError"),
        ({"id": "sb3:DQN", "params": {"learning_rate": 1e30}}, "classic/CartPole", "DivergedError"),
        ({"id": "sb3:SAC", "params": {"learning_rate": 1e30}}, "classic/Pendulum", "DivergedError"),
    ],
)
def test_a_run_that_goes_wrong_has_no_score_and_no_final_model(algorithm, task, cause, store):
    spec = one_spec(algorithm, task)
    last, folder = advance_here(spec, store)[-1], store.run(spec.id)
    assert (last.kind, last.score, folder.status().state) == ("failed", None, "failed")
    assert cause in folder.status().error
    assert folder.status().diverged == (cause == "DivergedError")
    assert not folder.final.model.exists()


def test_tensorboard_log_in_a_suite(store, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    spec = one_spec(with_params(tensorboard_log="boards"))
    finish(spec, store)
    assert EventAccumulator(str(tmp_path / "boards" / spec.id)).Reload().Scalars("train/loss")[-1].step == 512


@pytest.mark.parametrize(
    "algorithm",
    [sb3.A2C, sb3.DDPG, sb3.PPO, sb3.SAC, sb3.TD3, sb3_contrib.TQC, sb3_contrib.TRPO, partial(DDPG, layer_norm=True)],
)
def test_any_sb3_zip_is_scored(algorithm):
    model = algorithm("MlpPolicy", "Pendulum-v1", seed=0)
    model.save("model")
    env, expected, done = gym.make("Pendulum-v1", g=3.0), 0.0, False
    observation, _ = env.reset(seed=derive_seed(4, Role.FINAL_EVALUATION))
    while not done:
        observation, reward, _, done, _ = env.step(model.predict(observation, deterministic=True)[0])
        expected += reward
    scored = rlathlon.evaluate("model.zip", "classic/Pendulum", episodes=1, seed=4, options={"g": 3})
    assert scored["score"] == pytest.approx(expected, rel=1e-3)


def test_a_normalised_zip_is_not_scored_without_its_statistics():
    venv = VecNormalize(make_vec_env("Pendulum-v1"))
    sb3.PPO("MlpPolicy", venv, n_steps=64).learn(64).save("agent")
    venv.save("statistics.pkl")
    with pytest.raises(rlathlon.InputError, match="--vecnormalize"):
        rlathlon.evaluate("agent.zip", "classic/Pendulum")
    scored = rlathlon.evaluate("agent.zip", "classic/Pendulum", vecnormalize="statistics.pkl", episodes=1)
    assert scored["returns"] == pytest.approx(
        stock_returns("agent", "statistics.pkl", [derive_seed(0, Role.FINAL_EVALUATION)]), rel=1e-3
    )


@pytest.mark.parametrize(
    ("file", "task", "message"),
    [
        ("model.zip", None, "--task"),
        ("model.zip", "classic/Acrobot", r"expects observations of \(4,\)"),
        ("absent.zip", "classic/CartPole", "not an SB3 model"),
        ("text.zip", "classic/CartPole", "not an SB3 model"),
    ],
)
def test_zips_that_do_not_fit(file, task, message, tmp_path):
    sb3.DQN("MlpPolicy", "CartPole-v1").save("model")
    (tmp_path / "text.zip").write_text("hello")
    with pytest.raises(rlathlon.InputError, match=message):
        rlathlon.evaluate(file, task)


@pytest.mark.parametrize(
    "statistics", ["rl_model_vecnormalize_9_steps.pkl", "vec_normalize.pkl", "env/vecnormalize.pkl"]
)
def test_an_off_policy_zip_is_not_scored_without_the_statistics_that_lie_beside_it(statistics, tmp_path):
    venv = rlathlon.make_vec("classic/Pendulum", normalize=True)
    sb3.SAC("MlpPolicy", venv, policy_kwargs={"net_arch": [8]}, buffer_size=50).learn(20).save("agent")
    raw = rlathlon.evaluate("agent.zip", "classic/Pendulum", episodes=1)
    (tmp_path / "env").mkdir()
    venv.save(statistics)
    with pytest.raises(rlathlon.InputError, match=f"because {statistics} lies beside it"):
        rlathlon.evaluate("agent.zip", "classic/Pendulum", episodes=1)
    assert rlathlon.evaluate("agent.zip", "classic/Pendulum", episodes=1, raw_observations=True) == raw
