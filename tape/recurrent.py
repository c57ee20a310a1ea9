"""An LSTM over samples that follow each other, and now and then start again from a given state.

On a tape, the LSTM must pass `require_plain_lstm`.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine.lstm import H_AFTER, H_BEFORE, RECORD_PARTS, SLOPE_PARTS
from rlathlon.tape.errors import UnsupportedError
from rlathlon.tape.lowering.builder import Access, Instruction
from rlathlon.tape.tracing.trace import Trace, under_way


def run_lstm(lstm: nn.LSTM, inputs: Tensor, h: Tensor, c: Tensor, restarts: Tensor) -> Tensor:
    """The last layer's output for each row of `inputs`. `h` and `c` are (layers, rows, units), and get no gradient.

    The first row, and each where `restarts` is not 0, starts from its own `h` and `c`. The others go on.
    """
    h, c = h.detach(), c.detach()
    if under_way.get() is None:
        return _in_padded_pieces(lstm, inputs, h, c, restarts)
    for layer, (by_input, by_state, bias) in enumerate(_layers(lstm)):
        starts = torch.cat([h[layer], c[layer], restarts.reshape(-1, 1)], dim=1)
        sums = functional.linear(inputs, by_input, bias)
        inputs = _Scan.apply(sums, by_state, starts)  # type: ignore[no-untyped-call]
    return inputs


def step_lstm(lstm: nn.LSTM, inputs: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    """The `h` and `c` after one step of each row."""
    states = []
    for layer, (by_input, by_state, bias) in enumerate(_layers(lstm)):
        sums = functional.linear(inputs, by_input, bias) + functional.linear(h[layer], by_state)
        admitted, kept, new, shown = sums.chunk(4, dim=1)
        cell = kept.sigmoid() * c[layer] + admitted.sigmoid() * new.tanh()
        states.append((inputs := shown.sigmoid() * cell.tanh(), cell))
    return torch.stack([state[0] for state in states]), torch.stack([state[1] for state in states])


def require_plain_lstm(lstm: nn.LSTM) -> None:
    if type(lstm) is not nn.LSTM or lstm.dropout or lstm.bidirectional or lstm.proj_size or lstm.batch_first:
        raise UnsupportedError("the LSTM is not torch's plain one, or has dropout")


def _layers(lstm: nn.LSTM) -> list[tuple[Tensor, Tensor, Tensor | None]]:
    weights = dict(lstm.named_parameters())
    return [
        (
            weights[f"weight_ih_l{layer}"],
            weights[f"weight_hh_l{layer}"],
            weights[f"bias_ih_l{layer}"] + weights[f"bias_hh_l{layer}"] if lstm.bias else None,
        )
        for layer in range(lstm.num_layers)
    ]


def _in_padded_pieces(lstm: nn.LSTM, inputs: Tensor, h: Tensor, c: Tensor, restarts: Tensor) -> Tensor:
    rows = torch.arange(len(inputs), device=inputs.device)
    is_first = (restarts != 0) | (rows == 0)
    firsts, pieces = rows[is_first], is_first.cumsum(0) - 1
    steps = rows - firsts[pieces]
    padded = inputs.new_zeros(int(steps.max()) + 1, len(firsts), inputs.shape[1]).index_put((steps, pieces), inputs)
    outputs: Tensor = lstm(padded, (h[:, firsts].contiguous(), c[:, firsts].contiguous()))[0]
    return outputs[steps, pieces]


class _Scan(torch.autograd.Function):
    """Only for a trace, whose tensors' own numbers do not matter."""

    @staticmethod
    def forward(context: Any, sums: Tensor, weights: Tensor, starts: Tensor) -> Tensor:
        context.trace, units = under_way.get(), weights.shape[1]
        records = _instruction(context.trace, 0, RECORD_PARTS, units, sums, weights.T, starts)
        context.save_for_backward(records, weights)
        return records[:, H_AFTER].clone()

    @staticmethod
    def backward(context: Any, *by_outputs: Tensor) -> tuple[Tensor, Tensor, None]:
        if torch.is_grad_enabled():
            raise UnsupportedError("takes a second derivative through an LSTM")
        records, weights = context.saved_tensors
        slopes = _instruction(context.trace, 1, SLOPE_PARTS, weights.shape[1], records, weights, by_outputs[0])
        by_sums = slopes.flatten(1)[:, : len(weights)]
        return by_sums, by_sums.T @ records[:, H_BEFORE], None


def _instruction(trace: Trace, operation: int, parts: int, units: int, *operands: Tensor) -> Tensor:
    builder, storages, steps = trace.recorder.builder, trace.recorder.storages, len(operands[0])
    with trace.recorder.aside():
        values = [builder.new((steps, parts, units), range(3)), *map(storages.read, operands)]
        values = [x if x.is_row_major else builder.copied(x, range(len(x.shape))) for x in values]
        accesses = tuple(Access(value.buffer, value.offset, 0, 0) for value in values)
        builder.instructions.append(Instruction(at.LSTM, operation, steps, units, accesses))
        storages.create(result := torch.zeros(steps, parts, units), values[0])
    return result
