"""Trains every trial to its end."""

from typing import Literal

from rlathlon.tuning.pruners import Pruner


class NoPruning(Pruner):
    takes_two_objectives = True
    name: Literal["none"] = "none"

    def for_optuna(self) -> None:
        return None

    def sentence(self, where: str) -> str:
        return "No trial was pruned."
