"""DARC's two domain classifiers (Eysenbach et al. 2021). Each gives a pair of logits: source, then target.

`prior` sees a state and an action. `evidence` sees the next state too, and its logits are added to the prior's.
"""

import math

import numpy as np

from rlathlon.algorithms.kernels import mlp
from rlathlon.algorithms.kernels.matrix import new_matrix
from rlathlon.algorithms.kernels.optimizers import Optimizer, require_finite, take_step
from rlathlon.common.jit import kernel


@kernel
def corrections(weights: np.ndarray, evidence: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Estimates of log p_target(s' | s, a) - log p_source(s' | s, a)."""
    logits = mlp.output(evidence, mlp.forward(weights, evidence, rows))
    return logits[1] - logits[0]  # type: ignore[no-any-return]


@kernel
def _cross_entropy(log_odds: float, is_target: bool) -> tuple[float, float]:
    """The loss, and its slope by the log-odds of the target."""
    wrong = -log_odds if is_target else log_odds
    decay = math.exp(-abs(wrong))
    slope = (1.0 if wrong > 0 else decay) / (1 + decay)
    return max(wrong, 0.0) + math.log1p(decay), -slope if is_target else slope


@kernel
def update(
    optimizer: Optimizer, prior: np.ndarray, evidence: np.ndarray, prior_rows: np.ndarray, evidence_rows: np.ndarray
) -> float:
    """One step on the sum of both cross-entropies. The first half of the rows is the source's."""
    weights, size, loss = optimizer.weights, len(prior_rows), 0.0
    prior_trace, evidence_trace = mlp.forward(weights, prior, prior_rows), mlp.forward(weights, evidence, evidence_rows)
    before, added = mlp.output(prior, prior_trace), mlp.output(evidence, evidence_trace)
    by_prior, by_evidence = new_matrix(np.intp(2), size), new_matrix(np.intp(2), size)
    for sample in range(size):
        log_odds, is_target = np.float64(before[1, sample] - before[0, sample]), 2 * sample >= size
        first_loss, first_slope = _cross_entropy(log_odds, is_target)
        second_loss, second_slope = _cross_entropy(log_odds + added[1, sample] - added[0, sample], is_target)
        loss += (first_loss + second_loss) / size
        by_prior[1, sample], by_evidence[1, sample] = (first_slope + second_slope) / size, second_slope / size
        by_prior[0, sample], by_evidence[0, sample] = -by_prior[1, sample], -by_evidence[1, sample]
    require_finite(loss)
    mlp.backward(weights, prior, prior_rows, prior_trace, by_prior, optimizer.gradient)
    mlp.backward(weights, evidence, evidence_rows, evidence_trace, by_evidence, optimizer.gradient)
    take_step(optimizer)
    return loss
