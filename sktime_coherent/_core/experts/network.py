"""A small neural network for all blocks.

scikit-learn's has neither Huber's loss nor noise on its inputs, and is slower and less accurate here.
"""

import numpy as np

from sktime_coherent._core.experts.features import Features, draw_rows
from sktime_coherent._core.experts.settings import NetworkSettings
from sktime_coherent._core.typing import Array

_LAYERS = "first", "second", "output", "skip"


def fit_network(
    features: Features, target: Array, weights: Array, settings: NetworkSettings
) -> dict[str, Array]:
    """Train two rectified layers and a linear shortcut with AdamW. Shapes are as in `fit_arx`."""
    inputs, change = (
        network_inputs(features),
        (target - settings.kept * features.own[0]).ravel().astype(np.float32),
    )
    rng, p = np.random.default_rng(0), inputs.shape[1]
    shapes = [(p, settings.widths[0]), settings.widths, settings.widths[1:], (p,)]
    first = [
        gain / np.sqrt(shape[0]) * rng.standard_normal(shape).ravel()
        for shape, gain in zip(shapes, [0.7, 1, 0.1, 0], strict=True)
    ]
    # The layers are views of one vector, so that a step is a few operations.
    flat, ends = np.concatenate(first, dtype=np.float32), np.cumsum([len(part) for part in first[:-1]])
    layers = [part.reshape(shape) for part, shape in zip(np.split(flat, ends), shapes, strict=True)]
    mean, square = np.zeros_like(flat), np.zeros_like(flat)
    n_steps = min(settings.steps, 2 * len(weights))
    rows = draw_rows(weights, target.shape[1], (n_steps + 2, settings.batch), rng)
    older, old = inputs[rows[-2]], inputs[rows[-1]]
    for step in range(n_steps):
        batch = inputs[rows[step]]
        gradients = _gradients(
            layers, batch + settings.noise * (old - older), change[rows[step]], settings.huber
        )
        older, old = old, batch
        rate = settings.rate * min((step + 1) / 30, 1) * (1 - step / n_steps)
        gradient = np.concatenate(gradients, axis=None)
        mean += 0.1 * (gradient - mean)
        square += 0.02 * (gradient * gradient - square)
        flat -= rate * (mean / (np.sqrt(square) + 1e-4) + settings.decay * flat)
    return dict(zip(_LAYERS, layers, strict=True))


def predict_network(model: dict[str, Array], features: Features, settings: NetworkSettings) -> Array:
    """(origins, blocks) forecasts."""
    change = _forward([model[name].astype(float) for name in _LAYERS], network_inputs(features))[-1]
    return settings.kept * features.own[0] + change.reshape(features.own.shape[1:])


def _forward(layers: list[Array], inputs: Array) -> tuple[Array, Array, Array]:
    first = np.maximum(inputs @ layers[0], 0)
    second = np.maximum(first @ layers[1], 0)
    return first, second, second @ layers[2] + inputs @ layers[3]


def _gradients(layers: list[Array], inputs: Array, target: Array, huber: float) -> list[Array]:
    """Of the summed Huber loss."""
    first, second, output = _forward(layers, inputs)
    at_output = np.clip(output - target, -huber, huber)
    at_second = at_output[:, None] * layers[2] * (second > 0)
    at_first = at_second @ layers[1].T * (first > 0)
    return [inputs.T @ at_first, first.T @ at_second, at_output @ second, at_output @ inputs]


def network_inputs(features: Features) -> Array:
    """(origins x blocks, features)"""
    middle, log_length = features.place
    waves = [wave(2 * np.pi * turns * middle) for turns in (1, 2) for wave in (np.sin, np.cos)]
    place = np.tile([*waves, 2 * middle - 1, np.exp(-8 * middle), log_length / 2], features.own.shape[1])
    return np.ascontiguousarray(np.vstack([features.by_block(), place], dtype=np.float32).T)
