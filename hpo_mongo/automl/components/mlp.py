"""A multilayer perceptron, handed over as scikit-learn's.

It is trained here because scikit-learn's own loop has no dropout, no averaging of weights and no stopping by the loss
on given rows.
"""

from __future__ import annotations

import itertools
import math
import time

import numpy as np
from sklearn.neural_network import MLPRegressor

from hpo_mongo import hp
from hpo_mongo.automl.components.base import Fold, Learner, Params
from hpo_mongo.automl.plain import Array, Model
from hpo_mongo.automl.task import Shape

MAX_CHECKS = 150
PATIENCE = 8
AVERAGING = 0.97
GAIN_SPEED = 4.0


class _Network:
    """Views on one flat vector, so that an update takes a few numpy calls whatever the depth.

    Each input has a learned gain, by which the network can mute a useless column.
    """

    def __init__(self, sizes: list[int]) -> None:
        shapes = [(1, sizes[0]), *((1, size) for size in sizes[1:]), *itertools.pairwise(sizes)]
        ends = np.cumsum([rows * columns for rows, columns in shapes])
        self.flat = np.zeros(ends[-1], np.float32)
        views = [part.reshape(shape) for part, shape in zip(np.split(self.flat, ends[:-1]), shapes, strict=True)]
        self.gain, self.biases, self.weights = views[0], views[1 : len(sizes)], views[len(sizes) :]

    def forward(self, x: Array, masks: Array | None = None) -> list[Array]:
        layers = [x * self.gain]
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            layer = layers[-1] @ weight
            layer += bias
            if depth < len(self.weights) - 1:
                np.maximum(layer, 0, out=layer)
                if masks is not None:
                    layer *= masks[depth]
            layers.append(layer)
        return layers

    def backward(self, x: Array, layers: list[Array], error: Array, keep: float, gradient: _Network) -> None:
        for depth in reversed(range(len(self.weights))):
            np.matmul(layers[depth].T, error, out=gradient.weights[depth])
            error.sum(axis=0, out=gradient.biases[depth][0])
            error = error @ self.weights[depth].T
            if depth:
                error *= (layers[depth] > 0) * np.float32(1 / keep)
        (error * x).sum(axis=0, out=gradient.gain[0])

    def exported(self) -> MLPRegressor:
        model = MLPRegressor(hidden_layer_sizes=[len(weight) for weight in self.weights[1:]])
        model.coefs_ = [weight.astype(float) for weight in (self.gain.T * self.weights[0], *self.weights[1:])]
        model.intercepts_ = [bias[0].astype(float) for bias in self.biases]
        model.n_layers_, model.out_activation_ = len(self.weights) + 1, "identity"
        model.n_features_in_, model.n_outputs_ = self.gain.size, self.biases[-1].size
        return model


class _Trainer:
    """AdamW, with a moving average of the weights."""

    def __init__(self, params: Params, fold: Fold) -> None:
        self.rng = np.random.default_rng(fold.seed)
        self.fold, self.x, self.keep = fold, fold.x.astype(np.float32), 1 - params["dropout"]
        self.targets = (np.eye(fold.n_classes)[fold.y] if fold.n_classes else fold.y[:, None]).astype(np.float32)
        self.batch = _batch_rows(len(fold.y))
        sizes = [self.x.shape[1], *[params["width"]] * params["depth"], self.targets.shape[1]]
        self.net, self.gradient, self.mean, rates, shrink = (_Network(sizes) for _ in range(5))
        self.net.gain[:] = 1
        for weight in self.net.weights:
            weight[:] = self.rng.uniform(-1, 1, weight.shape) / math.sqrt(len(weight))
        for bias in self.net.biases[:-1]:
            bias[:] = self.rng.uniform(-0.3, 0.3, bias.shape)
        rates.flat[:] = params["learning_rate"]
        rates.gain *= GAIN_SPEED
        shrink.flat[:] = 1 - params["learning_rate"] * params["weight_decay"]
        self.rates, self.shrink = rates.flat, shrink.flat
        self.momentum, self.variance = np.zeros_like(self.rates), np.zeros_like(self.rates)
        # Dropout masks are windows on one stock, because drawing them would take longer than the step.
        stock = self.rng.random((params["depth"], 8 * self.batch, params["width"]), np.float32)
        self.masks = (stock < self.keep) * np.float32(1 / self.keep)
        self.order, self.steps = np.arange(0), 0

    def step(self) -> None:
        if len(self.order) < self.batch:
            self.order = self.rng.permutation(len(self.x))
        rows, self.order = self.order[: self.batch], self.order[self.batch :]
        x, offset = self.x[rows], self.steps * 37 % (7 * self.batch)
        layers = self.net.forward(x, self.masks[:, offset : offset + self.batch] if self.keep < 1 else None)
        error = (_softmax(layers[-1]) if self.fold.n_classes else layers[-1]) - self.targets[rows]
        if self.fold.weight is not None:
            error *= self.fold.weight[rows, None]
        self.net.backward(x, layers, error, self.keep, self.gradient)
        self._update(self.gradient.flat)

    def _update(self, gradient: Array) -> None:
        self.steps += 1
        # The offset keeps the moments of dead units from decaying to subnormal numbers, which are slow.
        gradient += 1e-12
        self.momentum += 0.1 * (gradient - self.momentum)
        self.variance += max(0.02, 1 / self.steps) * (gradient * gradient - self.variance)
        self.net.flat *= self.shrink
        self.net.flat -= self.rates * self.momentum / (np.sqrt(self.variance) + 1e-6)
        self.mean.flat += max(1 - AVERAGING, 1 / self.steps) * (self.net.flat - self.mean.flat)

    def loss(self, x: Array) -> float:
        fold, scores = self.fold, self.mean.forward(x)[-1]
        if fold.n_classes:
            losses = -np.log(_softmax(scores)[np.arange(len(x)), fold.y_valid] + 1e-4)
        else:
            losses = np.square(scores[:, 0] - fold.y_valid)
        return float(np.average(losses, weights=fold.weight_valid))


def _softmax(scores: Array) -> Array:
    odds = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -20))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def _batch_rows(rows: int) -> int:
    return min(rows, 64 if rows < 1000 else 128 if rows < 10_000 else 256)


def _steps_per_check(rows: int) -> int:
    return min(max(10, rows // _batch_rows(rows)), 200)


def _fit(params: Params, fold: Fold) -> Model:
    trainer, x_valid = _Trainer(params, fold), fold.x_valid.astype(np.float32)
    best, best_check, weights = math.inf, 0, trainer.net.flat.copy()
    for check in range(MAX_CHECKS):
        for _ in range(_steps_per_check(len(fold.y))):
            trainer.step()
            if time.monotonic() > fold.deadline:
                break
        if (loss := trainer.loss(x_valid)) < best * (1 - 1e-3) - 1e-5:
            best, best_check, weights = loss, check, trainer.mean.flat.copy()
        if check - best_check > PATIENCE + 0.1 * best_check or time.monotonic() > fold.deadline:
            break
    trainer.mean.flat[:] = weights
    return trainer.mean.exported()


def _cost(params: Params, shape: Shape) -> float:
    weights = params["width"] * (shape.columns + (params["depth"] - 1) * params["width"] + shape.outputs)
    step = 6e-5 + 3e-5 * params["depth"] + weights * (4e-9 + 1.3e-10 * _batch_rows(shape.rows))
    return float(0.005 + 60 * _steps_per_check(shape.rows) * step)


MLP = Learner(
    "mlp",
    _fit,
    {
        "width": hp.int("mlp.width", 16, 256, log=True),
        "depth": hp.int("mlp.depth", 1, 3),
        "learning_rate": hp.float("mlp.learning_rate", 1e-3, 3e-2, log=True),
        "weight_decay": hp.float("mlp.weight_decay", 1e-3, 1.0, log=True),
        "dropout": hp.float("mlp.dropout", 0.0, 0.5),
    },
    _cost,
    features=("none", "selection", "pca", "splines"),
    anytime=True,
)
