"""The declarations of stock classes, which cannot make their own, and of users' classes that derive from those.

SB3 keeps each argument of a constructor in an attribute of the same name. Only this file relies on that.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from sb3_contrib import ARS
from stable_baselines3 import PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.utils import FloatSchedule, LinearSchedule
from torch.nn.utils import parameters_to_vector

from rlathlon.algorithms.base.abilities import Abilities, Rhythm, WithActors


def _on_policy_rhythm(model: OnPolicyAlgorithm) -> Rhythm:
    given = vars(model)
    is_standardised = given.get("normalize_advantage") and not isinstance(model, PPO)  # PPO spares a single sample
    return Rhythm(
        steps=model.n_steps * model.n_envs,
        batch=given.get("batch_size"),
        epochs=given.get("n_epochs") or given.get("n_critic_updates", 2) / 2,  # a critic is half of the policy
        fisher_products=given.get("cg_max_steps", 0),
        advantage_stride=given.get("sub_sampling_factor", 1) if is_standardised else 0,
    )


def _off_policy_rhythm(model: OffPolicyAlgorithm) -> Rhythm:
    learning = Rhythm(
        learning_starts=model.learning_starts, batch=model.batch_size, gradient_steps=model.gradient_steps
    )
    if not isinstance(model.train_freq, TrainFreq):
        return learning
    count, unit = model.train_freq
    if unit is TrainFrequencyUnit.STEP:
        return learning._replace(steps=count * model.n_envs)
    return learning._replace(episodes=count)


def _copy_weights(model: ARS) -> None:
    """It searches around a copy of its own."""
    model.weights = parameters_to_vector(model.policy.parameters()).detach()  # type: ignore[assignment]


ON_POLICY, OFF_POLICY = Abilities(_on_policy_rhythm), Abilities(_off_policy_rhythm)
_STOCK: dict[type, Abilities] = {
    BaseAlgorithm: Abilities(lambda model: Rhythm()),
    OnPolicyAlgorithm: ON_POLICY,
    OffPolicyAlgorithm: OFF_POLICY,
    ARS: Abilities(
        lambda model: Rhythm(episodes=model.pop_size * model.n_eval_episodes * model.n_envs),
        follows_curriculum=False,
        ranks_episodes=True,
        counts_anew=True,
        adopt_policy=_copy_weights,
    ),
}


def abilities_of(kind: type[BaseAlgorithm]) -> Abilities:
    """Those of the nearest base that has any."""
    declared = (_STOCK.get(base) or vars(base).get("abilities") for base in kind.__mro__)
    return next(each for each in declared if isinstance(each, Abilities))


def rhythm_of(model: BaseAlgorithm) -> Rhythm:
    return abilities_of(type(model)).rhythm(model)


def actors_of(model: BaseAlgorithm) -> WithActors | None:
    return cast(WithActors, model) if abilities_of(type(model)).has_actors else None


def helpers_of(model: BaseAlgorithm) -> int:
    """The processes that it starts as it learns. With any, no run of it can be repeated bit for bit."""
    return actors.helper_processes if (actors := actors_of(model)) else 0


def use_of_budget(model: BaseAlgorithm) -> str | None:
    """A setting of it that goes by the share of the budget that is left."""
    given = vars(model)
    if given.get("exploration_initial_eps") != given.get("exploration_final_eps"):
        return "its exploration falls over a share of the budget"
    if "ou_anneal_fraction" in given:
        return "its exploration noise falls over a share of the budget"
    if given.get("prioritized_replay") and given["priority_beta"] != 1:
        return "its priority_beta rises over the budget"
    for name, value in given.items():
        is_schedule = isinstance(value, FloatSchedule | LinearSchedule)
        is_schedule |= name.endswith("learning_rate") and callable(value)
        if is_schedule and len({value(left / 16) for left in range(17)}) > 1:
            return f"its {name} follows a schedule over the budget"
    return None


def network_of(model: BaseAlgorithm) -> dict[str, Any]:
    return {name: getattr(model.policy, name, None) for name in ("net_arch", "activation_fn")}


@contextmanager
def exploring_as_at_first(model: Any) -> Iterator[None]:
    """Until its first step, SB3's DQN holds an epsilon of zero in place of the one that it starts with."""
    if (epsilon := getattr(model, "exploration_rate", None)) is not None:
        model.exploration_rate = getattr(model, "exploration_initial_eps", epsilon)
    yield
    if epsilon is not None:
        model.exploration_rate = epsilon
