"""Paints flat four-sided faces in perspective, each over those before it."""

import numpy as np

from rlathlon.common.jit import kernel

_NEAR = 0.2  # metres; what is nearer is cut away


@kernel
def paint_faces(image: np.ndarray, faces: np.ndarray, colours: np.ndarray, focal_length: float, horizon: int) -> None:
    """`faces` is (faces, 4, 3): metres to the right of the eye, below it, and ahead of it. `horizon` is a row."""
    height, width, _ = image.shape
    xs, ys = np.empty(8), np.empty(8)
    for face in range(len(faces)):
        count = 0
        for corner in range(4):
            x, y, z = faces[face, corner, 0], faces[face, corner, 1], faces[face, corner, 2]
            after = (corner + 1) % 4
            if z >= _NEAR:
                xs[count], ys[count] = x / z, y / z
                count += 1
            if (z >= _NEAR) != (faces[face, after, 2] >= _NEAR):
                share = (_NEAR - z) / (faces[face, after, 2] - z)
                xs[count] = (x + share * (faces[face, after, 0] - x)) / _NEAR
                ys[count] = (y + share * (faces[face, after, 1] - y)) / _NEAR
                count += 1
        top, bottom = float(height), 0.0
        for corner in range(count):
            xs[corner], ys[corner] = xs[corner] * focal_length + width / 2, ys[corner] * focal_length + horizon
            top, bottom = min(top, ys[corner]), max(bottom, ys[corner])
        for row in range(int(max(top, 0.0) + 0.5), int(min(bottom, height) + 0.5)):
            left, right, middle = float(width), 0.0, row + 0.5
            for corner in range(count):
                after = (corner + 1) % count
                if (ys[corner] <= middle) != (ys[after] <= middle):
                    x = xs[corner] + (middle - ys[corner]) * (xs[after] - xs[corner]) / (ys[after] - ys[corner])
                    left, right = min(left, x), max(right, x)
            red, green, blue = colours[face, 0], colours[face, 1], colours[face, 2]
            for column in range(int(max(left, 0.0) + 0.5), int(min(right, width) + 0.5)):
                image[row, column, 0], image[row, column, 1], image[row, column, 2] = red, green, blue
