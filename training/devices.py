"""The device that a run asks for, and whether this machine has it."""

import torch
from stable_baselines3.common.base_class import BaseAlgorithm

from rlathlon.common.errors import InputError


def gpu_count() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def device_problem(device: str) -> str | None:
    """SB3 would take the CPU in place of a GPU that is not there."""
    if device == "auto":
        return None
    try:
        torch.zeros(1, device=device).cpu()
    except (AssertionError, ImportError, NotImplementedError, RuntimeError):
        return f"torch finds no '{device}' on this machine. Remove `device`, or install a torch that has it."
    return None


def device_name_problem(device: object) -> str | None:
    try:
        if device != "auto":
            torch.device(str(device))
    except RuntimeError:
        return f"there is no device called '{device}'. Write cpu, cuda, or a GPU's number like cuda:1."
    return None


def require_device(device: str) -> None:
    if problem := device_problem(device):
        raise InputError(f"device: {problem}")


def require_on_device(model: BaseAlgorithm, device: str) -> None:
    if device != "auto" and model.device.type != torch.device(device).type:
        raise InputError(f"device: {type(model).__name__} has put itself on {model.device}. Let it pass `device` on.")


def acting_device(trained_on: str | None) -> str | None:
    """A model that was trained on a GPU may be loaded on a machine with none, so only the CPU is insisted on."""
    return "cpu" if trained_on == "cpu" else None
