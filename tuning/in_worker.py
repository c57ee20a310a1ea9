"""What a study has a worker find out, so that the coordinator needs neither torch nor a simulator."""

from stable_baselines3.common.vec_env import VecNormalize

from rlathlon.common.arguments import Signature
from rlathlon.training.guidance.settings import SECTIONS
from rlathlon.training.settings import RunnerSettings, algorithm_class


def describe_algorithm(name: str) -> tuple[list[str], dict[str, str | None]]:
    """The names of its class and of that class's bases, and the kind of number that each setting takes."""
    chosen = algorithm_class(name)
    kinds = Signature(chosen).number_kinds() | Signature(RunnerSettings).number_kinds()
    policies: list[tuple[str, type]] = [("policy_kwargs", policy) for policy in chosen.policy_aliases.values()]
    for key, kind in (("normalize", VecNormalize), *SECTIONS.items(), *policies):
        kinds |= {f"{key}.{name}": number for name, number in Signature(kind).number_kinds().items()}
    return [base.__name__ for base in chosen.__mro__], kinds
