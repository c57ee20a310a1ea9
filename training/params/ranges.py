"""The values that the libraries' arguments and the runner's keys may take."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, get_args

from rlathlon.algorithms.base.losses import Precision
from rlathlon.common.settings.quantities import parse_count

_FRACTIONS = "gamma gae_lambda tau exploration_fraction exploration_initial_eps exploration_final_eps"
_COUNTS = "n_envs frame_stack n_steps batch_size n_epochs buffer_size target_update_interval train_freq policy_delay"
_POSITIVE = "learning_rate clip_range clip_range_vf max_grad_norm target_kl noise_std clip_obs clip_reward"
_COUNTS += " source_ratio local_buffer_size initial_resets discriminator_batch_size"
_COUNTS += " discriminator_rounds discriminator_steps n_quantiles n_critics lstm_hidden_size n_lstm_layers"
_FRACTIONS += " priority_alpha priority_beta q_lambda"
_POSITIVE += " noise_theta noise_dt bc_alpha cql_alpha actor_learning_rate critic_learning_rate"
_NOT_NEGATIVE = "vf_coef learning_starts weight_decay random_shift"
_NOT_NEGATIVE += " correction_weight correction_starts classifier_noise gradient_penalty"
_RANGES: dict[str, tuple[Callable[[float], bool], str]] = {
    **dict.fromkeys(_FRACTIONS.split(), (lambda value: 0 <= value <= 1, "between 0 and 1")),
    **dict.fromkeys(_COUNTS.split(), (lambda value: value >= 1, "at least 1")),
    **dict.fromkeys(_POSITIVE.split(), (lambda value: value > 0, "above 0")),
    **dict.fromkeys(_NOT_NEGATIVE.split(), (lambda value: 0 <= value < math.inf, "0 or more")),
}


def check_range(key: str, value: Any) -> Any:
    if key == "precision" and value not in get_args(Precision):
        raise ValueError(f"{value!r} does not fit. Give {' or '.join(get_args(Precision))}.")
    if key in _RANGES and isinstance(value, int | float):
        allowed, words = _RANGES[key]
        if not allowed(value):
            raise ValueError(f"{value} is out of range. It must be {words}.")
    return value


def check_layers(net_arch: Any) -> Any:
    if type(net_arch) is int:
        return check_layers([net_arch])
    if isinstance(net_arch, dict):
        # SB3 would pass over a misspelt key and leave that network with no hidden layer.
        for key in net_arch.keys() - {"pi", "vf", "qf"}:
            raise ValueError(f"has no part '{key}'. Its parts are pi and vf (on-policy) or pi and qf (off-policy).")
        return {key: check_layers(layers) for key, layers in net_arch.items()}
    if isinstance(net_arch, list):
        with suppress(ValueError):
            net_arch = [parse_count(width) for width in net_arch]
    if net_arch is not None and not (isinstance(net_arch, list) and all(type(n) is int and n > 0 for n in net_arch)):
        raise ValueError(f"{net_arch!r} does not fit. Give the widths of the layers, such as [64, 64].")
    return net_arch
