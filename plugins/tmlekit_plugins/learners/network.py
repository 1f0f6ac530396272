"""A small neural network."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pydantic

import tmlekit as tk
from tmlekit_plugins.learners.base import TunedLearner
from tmlekit_plugins.learners.mean import Mean
from tmlekit_plugins.learners.scikit import as_weighted_classes
from tmlekit_plugins.numerics.losses import Risk

STEPS_PER_CHECK = 20  # of gradient descent, at least; a check always follows a whole pass over the rows
LARGEST_INPUT = 6.0  # in standard deviations, so that a rare level or an outlier cannot swamp the hidden units


@dataclass(frozen=True)
class Network:
    model: Any
    scaler: Any
    kind: tk.TargetKind
    centre: float = 0.0
    scale: float = 1.0

    def inputs(self, features: tk.Features) -> tk.Floats:
        inputs: tk.Floats = self.scaler.transform(features.matrix).clip(-LARGEST_INPUT, LARGEST_INPUT)
        return inputs

    def predict(self, features: tk.Features) -> tk.Floats:
        if self.kind == "continuous":
            standard: tk.Floats = self.model.predict(self.inputs(features))
            return self.centre + self.scale * standard
        chances: tk.Floats = self.model.predict_proba(self.inputs(features))
        return chances if self.kind == "categorical" else chances[:, 1]


@dataclass(frozen=True)
class Training:
    """One fold's network, with the arguments of each further pass."""

    network: Network
    arguments: dict[str, Any]

    def advance(self) -> Network:
        self.network.model.partial_fit(**self.arguments)
        return replace(self.network, model=deepcopy(self.network.model))


class NeuralNetwork(TunedLearner):
    """scikit-learn's multilayer perceptron, stopped at the pass with the least held-out risk over all folds."""

    hidden: tuple[pydantic.PositiveInt, ...] = pydantic.Field(default=(16,), min_length=1)
    """The units in each hidden layer."""
    learning_rate: pydantic.PositiveFloat = 0.01
    """The optimiser's step size."""
    weight_decay: pydantic.NonNegativeFloat = 1.0
    """The ridge penalty on the whole table's loss, for each input column."""
    max_passes: pydantic.PositiveInt = 100
    """The most passes over the rows."""
    patience: pydantic.PositiveInt = 4
    """Passes without a gain before it stops."""

    def fit_folds(self, folded: tk.FoldedTask) -> Sequence[tk.Predictor]:
        if folded.task.features.matrix.shape[1] == 0:
            return tk.cross_fit(Mean(), folded).predictors
        trainings = [self._start(folded.training(fold)) for fold in range(folded.count)]
        risk, least, misses = Risk(folded.task), np.inf, 0
        best: Sequence[tk.Predictor] = ()
        for _ in range(self.max_passes):
            networks: list[tk.Predictor] = [training.advance() for training in trainings]
            current = risk(tk.CrossFit(self, folded, networks).predict_held_out())
            best, least, misses = (networks, current, 0) if current < least * (1 - 1e-3) else (best, least, misses + 1)
            if misses >= self.patience:
                break
        return best

    def _start(self, task: tk.Task) -> Training:
        from sklearn.neural_network import MLPClassifier, MLPRegressor
        from sklearn.preprocessing import StandardScaler

        size, width = task.features.matrix.shape
        batch = int(np.clip(size // STEPS_PER_CHECK, min(size, 32), 512))
        model = (MLPRegressor if task.kind == "continuous" else MLPClassifier)(
            hidden_layer_sizes=self.hidden,
            learning_rate_init=self.learning_rate,
            batch_size=batch,
            alpha=self.weight_decay * width * batch / size,
            # A number here would shuffle the rows the same way in every pass.
            random_state=np.random.RandomState(task.seed % 2**31),
        )
        network = Network(model, StandardScaler().fit(task.features.matrix), task.kind)
        if task.weights is not None:
            task = replace(task, weights=task.weights / task.weights.mean())
        task = as_weighted_classes(task) if task.kind == "fractional" else task
        # A small table is passed over several times at once.
        task = task.take(np.tile(np.arange(len(task.target)), max(1, STEPS_PER_CHECK * batch // len(task.target))))
        arguments: dict[str, Any] = {"X": network.inputs(task.features), "sample_weight": task.weights}
        if task.kind != "continuous":
            return Training(network, arguments | {"y": task.target.astype(int), "classes": range(task.classes or 2)})
        centre, scale = float(task.target.mean()), float(task.target.std()) or 1.0
        return Training(replace(network, centre=centre, scale=scale), arguments | {"y": (task.target - centre) / scale})
