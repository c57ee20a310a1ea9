"""Changes to weights, for a function that may be on a tape. Outside a trace, these do what they say in torch."""

import math
from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter, is_, itemgetter
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from torch.utils.weak import WeakTensorKeyDictionary

from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine.optimizers import SETTINGS_WIDTH, TABLE_WIDTH
from rlathlon.tape.errors import UnsupportedError
from rlathlon.tape.lowering.builder import Access, Instruction
from rlathlon.tape.lowering.values import Buffer
from rlathlon.tape.tracing.guards import hooks_of
from rlathlon.tape.tracing.storages import storage_key, whole_storage
from rlathlon.tape.tracing.trace import Trace, under_way

_ADAMS = (torch.optim.Adam, torch.optim.AdamW, torch.optim.RAdam)
_OPTIMIZERS = (*_ADAMS, torch.optim.RMSprop, RMSpropTFLike)
_UNSUPPORTED_OPTIONS = ("amsgrad", "maximize", "differentiable", "capturable", "momentum", "centered")
_gradients: Any = WeakTensorKeyDictionary()  # by weight: the tensor that every tape leaves as its `grad`
_grad = attrgetter("grad")


def is_tracing() -> bool:
    return under_way.get() is not None


def descend(
    optimizer: torch.optim.Optimizer,
    loss: torch.Tensor,
    *,
    max_norm: float | None = None,
    only: Collection[torch.Tensor] | None = None,
    unless: torch.Tensor | None = None,
) -> None:
    """One step of the optimiser down `loss`, for its weights or for those of them in `only`.

    The gradient is first shrunk to `max_norm` if it is longer. Afterwards it is the weights' `grad`.
    """
    weights = [weight for group in optimizer.param_groups for weight in group["params"] if weight.requires_grad]
    weights = weights if only is None else [weight for weight in weights if any(weight is each for each in only)]
    if (trace := under_way.get()) is not None:
        slopes = torch.autograd.grad(loss, weights, allow_unused=True) if weights else ()
        limit = torch.ones(()) * (math.inf if max_norm is None else max_norm)
        with trace.recorder.aside():
            pairs = [(weight, slope) for weight, slope in zip(weights, slopes, strict=True) if slope is not None]
            trace.steps.append(Step(trace, optimizer, pairs, limit, torch.zeros(()) if unless is None else unless))
    elif unless is None or not unless:
        optimizer.zero_grad()
        if weights:
            loss.backward(inputs=weights)
        if max_norm is not None:
            torch.nn.utils.clip_grad_norm_(weights, max_norm)
        optimizer.step()


def follow(weights: Iterable[torch.Tensor], targets: Iterable[torch.Tensor], share: float) -> None:
    """Move each target this share of the way to its weight (Polyak averaging)."""
    pairs = list(zip(weights, targets, strict=True))
    if (trace := under_way.get()) is None:
        with torch.no_grad():
            for weight, target in pairs:
                target.mul_(1 - share).add_(weight, alpha=share)
        return
    amount, recorder = torch.ones(()) * share, trace.recorder
    with recorder.aside():
        for weight, target in pairs:
            _require_plain(weight, target)
            recorder.will_write(target)
            out, *others = map(recorder.storages.place, (target, weight, amount))
            recorder.builder.map_into(out, "blend", out, *others)


def require_supported(optimizer: torch.optim.Optimizer) -> None:
    if type(optimizer) not in _OPTIMIZERS:
        raise UnsupportedError(f"the optimiser is {type(optimizer).__name__}")
    if "step" in vars(optimizer) or hooks_of(optimizer):  # torch's learning-rate schedulers replace `step`
        raise UnsupportedError("the optimiser has a hook or a scheduler")
    for option in (option for group in optimizer.param_groups for option in _UNSUPPORTED_OPTIONS if group.get(option)):
        raise UnsupportedError(f"the optimiser has {option} set")


def _require_plain(*tensors: Any) -> None:
    for tensor in tensors:
        if not (torch.is_tensor(tensor) and tensor.dtype == torch.float32 and tensor.is_cpu and tensor.is_contiguous()):
            raise UnsupportedError("has weights that are not contiguous float32 on the CPU")


class Step:
    """An optimiser's step on a tape. It works in torch's own tensors, so `save` and `predict` see it with no copy."""

    def __init__(
        self,
        trace: Trace,
        optimizer: torch.optim.Optimizer,
        pairs: Sequence[tuple[torch.Tensor, torch.Tensor]],
        max_norm: torch.Tensor,
        unless: torch.Tensor,
    ) -> None:
        """`pairs` are weights with their gradients."""
        try:
            require_supported(optimizer)
        except UnsupportedError as obstacle:
            raise UnsupportedError(f"cannot step, because {obstacle}") from None
        recorder, builder, storages = trace.recorder, trace.recorder.builder, trace.recorder.storages
        self.optimizer, self.weights = optimizer, [weight for weight, _ in pairs]
        for weight, slope in pairs:
            if type((state := optimizer.state.get(weight, {})).get("step")) is int:  # as RMSpropTFLike counts
                state["step"] = torch.tensor(float(state["step"]))
            _require_plain(weight, *optimizer.state.get(weight, {}).values())
            if weight._post_accumulate_grad_hooks:
                raise UnsupportedError("has a hook on a weight's accumulated gradient")
            if weight not in _gradients or _gradients[weight].shape != weight.shape:
                _gradients[weight] = torch.zeros_like(weight, requires_grad=False)
            storages.write(_gradients[weight], storages.read(slope))
        self._table = np.zeros((len(pairs), TABLE_WIDTH), np.int64)
        conditions = (builder.constant(0) if not storages.has_met(x) else storages.read(x) for x in (max_norm, unless))
        operands = Access(Buffer.of(self._table), 0, 0, 0), *(Access(x.buffer, x.offset, 0, 0) for x in conditions)
        builder.instructions.append(Instruction(at.STEP, 0, 1, 1, operands, (len(pairs),)))
        for weight in self.weights:
            storages.place(weight).buffer.writes += 1
            recorder.written.setdefault(storage_key(weight), whole_storage(weight))

    def bind(self, trace: Trace) -> None:
        """After the trace, because it gives the optimiser its state."""
        optimizer, hold, groups = self.optimizer, trace.watcher.reach.hold, self.optimizer.param_groups
        is_adam, rows = type(optimizer) in _ADAMS, dict(zip(self.weights, self._table, strict=True))
        options = ("lr", "betas" if is_adam else "alpha", "eps", "weight_decay", "decoupled_weight_decay")
        self._read = itemgetter(*(key for key in (*options, *_UNSUPPORTED_OPTIONS) if key in groups[0]))
        self._settings, self._groups = np.zeros((len(groups), SETTINGS_WIDTH)), list(groups)
        self._latest: list[Any] | None = None
        self._all = [weight for group in groups for weight in group["params"]]
        self.gradients = [_gradients[weight] if weight in rows else None for weight in self._all]
        for group, settings in zip(groups, self._settings, strict=True):
            hold(group["params"])
            for weight in (weight for weight in group["params"] if weight in rows):
                state = optimizer.state[weight]
                if not state:
                    names = ("exp_avg", "exp_avg_sq") if is_adam else ("square_avg",)
                    first = float(type(optimizer) is RMSpropTFLike)
                    state.update(
                        step=torch.zeros(()), **{name: torch.full_like(weight.detach(), first) for name in names}
                    )
                moments = (state["exp_avg"], state["exp_avg_sq"]) if is_adam else (None, state["square_avg"])
                if any(moment is not None and moment.shape != weight.shape for moment in moments):
                    raise ValueError("the optimiser's state is for weights of another shape")
                tensors = weight, _gradients[weight], *moments, state["step"]
                addresses = (0 if tensor is None else tensor.data_ptr() for tensor in tensors)
                rows[weight][:] = *addresses, settings.ctypes.data, weight.numel()
                trace.recorder.written.update({storage_key(x): whole_storage(x) for x in state.values()})
                hold(state)
        for container in (optimizer.state, groups):
            hold(container)
        hold(vars(optimizer), "state", "param_groups", "step")
        known = set(map(id, trace.watcher.reach.tensors))
        trace.watcher.reach.tensors += [weight for weight in self._all if id(weight) not in known]

    def refresh(self) -> bool:
        """Take the optimiser's settings as they are now. False if the tape cannot follow them."""
        if (now := list(map(self._read, self._groups))) != self._latest:
            if any(group.get(option) for group in self._groups for option in _UNSUPPORTED_OPTIONS):
                return False
            for group, settings in zip(self._groups, self._settings, strict=True):
                decay = group["weight_decay"]
                decays = (0, decay) if group.get("decoupled_weight_decay") else (decay, 0)
                betas, is_rectified = (
                    group.get("betas", (0, group.get("alpha"))),
                    type(self.optimizer) is torch.optim.RAdam,
                )
                beside, under_root = (0, group["eps"]) if type(self.optimizer) is RMSpropTFLike else (group["eps"], 0)
                settings[:] = float(group["lr"]), *betas, beside, *decays, is_rectified, under_root
            self._latest = None if any(torch.is_tensor(group["lr"]) for group in self._groups) else now
        return True

    def leave_gradients(self) -> None:
        if not all(map(is_, map(_grad, self._all), self.gradients)):
            for weight, gradient in zip(self._all, self.gradients, strict=True):
                weight.grad = gradient
