"""Action distributions on top of an actor's output (outputs, samples).

`choices` lists the sizes of independent categorical actions. When it is empty, the output is the mean of a diagonal
Gaussian with `log_std`. Actions are float32 rows, one per sample.
"""

import math

import numpy as np

from rlathlon.common.jit import kernel

HALF_LOG_TAU = 0.5 * math.log(2 * math.pi)


@kernel
def softmax(logits: np.ndarray, start: np.intp, size: int, sample: int, probabilities: np.ndarray) -> float:
    """Fill `probabilities[:size]` and return log(sum(exp(logits)))."""
    largest = logits[start, sample]
    for choice in range(1, size):
        largest = max(largest, logits[start + choice, sample])
    total = 0.0
    for choice in range(size):
        probabilities[choice] = math.exp(logits[start + choice, sample] - largest)
        total += probabilities[choice]
    for choice in range(size):
        probabilities[choice] /= total
    return largest + math.log(total)  # type: ignore[no-any-return]


@kernel
def sample_categorical(
    logits: np.ndarray, choices: np.ndarray, uniform: np.ndarray, actions: np.ndarray, log_probs: np.ndarray
) -> None:
    """Invert the cumulative distribution at `uniform` (samples, len(choices))."""
    probabilities = np.empty(logits.shape[0])
    for sample in range(logits.shape[1]):
        start, log_prob = np.intp(0), 0.0
        for part in range(len(choices)):
            normaliser = softmax(logits, start, choices[part], sample, probabilities)
            action, cumulative = 0, 0.0
            for choice in range(choices[part]):  # rounding may leave the sum short, and must not pick a masked action
                if probabilities[choice] > 0 and cumulative <= uniform[sample, part]:
                    action = choice
                cumulative += probabilities[choice]
            actions[sample, part] = action
            log_prob += logits[start + action, sample] - normaliser
            start += choices[part]
        log_probs[sample] = log_prob


@kernel
def sample_gaussian(
    mean: np.ndarray, log_std: np.ndarray, normal: np.ndarray, actions: np.ndarray, log_probs: np.ndarray
) -> None:
    """Shift and scale standard normal draws (samples, outputs)."""
    log_probs[:] = 0
    for part in range(mean.shape[0]):
        std = math.exp(log_std[part])
        for sample in range(mean.shape[1]):
            actions[sample, part] = mean[part, sample] + std * normal[sample, part]
            distance = (np.float64(actions[sample, part]) - mean[part, sample]) / std
            log_probs[sample] -= 0.5 * distance * distance + log_std[part] + HALF_LOG_TAU


@kernel
def log_prob_and_entropy(
    outputs: np.ndarray, choices: np.ndarray, log_std: np.ndarray, actions: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
    """Each sample's log-probability, the mean entropy, and each sample's derivative of both by `outputs`."""
    samples = outputs.shape[1]
    log_probs, entropy = np.zeros(samples), 0.0
    log_prob_slope, entropy_slope = np.empty(outputs.shape), np.zeros(outputs.shape)
    for part in range(len(log_std)):
        precision = math.exp(-2.0 * log_std[part])
        entropy += samples * (0.5 + HALF_LOG_TAU + log_std[part])
        for sample in range(samples):
            error = np.float64(actions[sample, part]) - outputs[part, sample]
            log_probs[sample] -= 0.5 * error * error * precision + log_std[part] + HALF_LOG_TAU
            log_prob_slope[part, sample] = error * precision
    probabilities, start = np.empty(outputs.shape[0]), np.intp(0)
    for part in range(len(choices)):
        for sample in range(samples):
            normaliser = softmax(outputs, start, choices[part], sample, probabilities)
            action, part_entropy = int(actions[sample, part]), 0.0
            for choice in range(choices[part]):
                part_entropy -= probabilities[choice] * (outputs[start + choice, sample] - normaliser)
            for choice in range(choices[part]):
                probability, log_prob = probabilities[choice], outputs[start + choice, sample] - normaliser
                log_prob_slope[start + choice, sample] = (choice == action) - probability
                entropy_slope[start + choice, sample] = -probability * (log_prob + part_entropy)
                if choice == action:
                    log_probs[sample] += log_prob
            entropy += part_entropy
        start += choices[part]
    return log_probs, entropy / samples, log_prob_slope, entropy_slope
