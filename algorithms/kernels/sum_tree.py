"""A sum tree in an array: node i has the children 2i and 2i + 1, and the second half holds the leaves."""

import numpy as np

from rlathlon.common.jit import kernel


@kernel
def set_leaves(tree: np.ndarray, leaves: np.ndarray, values: np.ndarray) -> None:
    for index in range(len(leaves)):
        node = len(tree) // 2 + leaves[index]
        tree[node] = values[index]
        while node > 1:
            node //= 2
            tree[node] = tree[2 * node] + tree[2 * node + 1]  # summed afresh, so that rounding never piles up


@kernel
def draw_leaves(tree: np.ndarray, uniform: np.ndarray, beta: float) -> tuple[np.ndarray, np.ndarray]:
    """One leaf from each of len(uniform) equal slices of the total, with importance weights of at most 1."""
    size, first_leaf = len(uniform), len(tree) // 2
    leaves, weights, smallest = np.empty(size, np.int64), np.empty(size, np.float32), np.inf
    for index in range(size):
        mass, node = (index + uniform[index]) / size * tree[1], 1
        while node < first_leaf:
            node *= 2
            if mass >= tree[node] and tree[node + 1] > 0:
                mass -= tree[node]
                node += 1
        leaves[index], smallest = node - first_leaf, min(smallest, tree[node])
    for index in range(size):
        weights[index] = (smallest / tree[first_leaf + leaves[index]]) ** beta
    return leaves, weights
