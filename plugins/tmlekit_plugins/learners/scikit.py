"""Adapts any scikit-learn estimator or pipeline."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pydantic

import tmlekit as tk
from tmlekit_plugins.learners.mean import Mean

# These fit a weighted loss on all rows at once, so two weighted copies of a row act as its fractional target.
# Other classifiers may part the copies, as a forest's bootstrap and any inner cross-validation do.
SUMS_OVER_COPIES = {
    "LogisticRegression",
    "DecisionTreeClassifier",
    "GradientBoostingClassifier",
    "HistGradientBoostingClassifier",
    "MLPClassifier",
    "LGBMClassifier",
    "XGBClassifier",
}
BLIND_TO_TARGET = tuple(
    f"sklearn.{name}" for name in ("preprocessing", "impute", "decomposition", "compose", "pipeline")
)


@dataclass(frozen=True)
class Fitted:
    model: Any
    on_frame: bool
    kind: tk.TargetKind
    classes: int
    seen: tk.Indices | None  # for a classifier, the class behind each of its columns

    def predict(self, features: tk.Features) -> tk.Floats:
        inputs = _inputs(features, self.on_frame)
        if self.seen is None:
            predictions = np.asarray(self.model.predict(inputs), dtype=float)
            predictions = predictions[:, 0] if predictions.shape[1:] == (1,) else predictions
            if self.kind == "continuous":
                return predictions
            # A regressor does not know that the target is a probability. An infinity must stay a fault.
            return np.where(np.isinf(predictions), np.nan, predictions.clip(0, 1))
        chances = np.asarray(self.model.predict_proba(inputs), dtype=float).reshape(len(features), -1)
        if self.kind != "categorical":
            return chances[:, -1]
        probabilities = np.zeros((len(features), self.classes))
        probabilities[:, self.seen] = chances
        return probabilities


class ScikitLearn(tk.Options):
    """A scikit-learn estimator or pipeline. Passing one as a learner wraps it in this."""

    estimator: Any
    """The scikit-learn estimator or pipeline."""
    inputs: Literal["auto", "matrix", "frame"] = "auto"
    """By default a frame under the original names if the estimator selects or encodes columns, else the matrix."""

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if not hasattr(self.estimator, "get_params") or not hasattr(self.estimator, "fit"):
            raise tk.OptionError(f"{self.estimator!r} is not a scikit-learn estimator.")
        if not self._is_classifier and (_declares_classes(self.estimator) or not hasattr(self._model, "predict")):
            raise tk.OptionError(
                f"{self.label} gives no probabilities (it has no predict_proba), and predicted classes would bias the "
                "estimate. Wrap it in sklearn.calibration.CalibratedClassifierCV, or choose another model."
            )
        return self

    @staticmethod
    def example_options() -> dict[str, Any]:
        from sklearn.linear_model import LogisticRegression

        return {"estimator": LogisticRegression()}

    @property
    def label(self) -> str:
        steps = getattr(self.estimator, "steps", None)
        return f"Pipeline({type(steps[-1][1]).__name__})" if steps else type(self.estimator).__name__

    @cached_property
    def supports(self) -> tk.Supports:
        kinds = tk.ALL_KINDS - {"continuous" if self._is_classifier else "categorical"}
        return tk.Supports(kinds=kinds, weights=_weight_argument(self._model) is not None)

    @cached_property
    def _model(self) -> Any:
        """The estimator with each stack's default last model written in: until then a stack hides its methods."""
        from sklearn.base import clone
        from sklearn.ensemble import StackingClassifier, StackingRegressor
        from sklearn.linear_model import LogisticRegression, RidgeCV

        model = clone(self.estimator)
        for part in _parts(model):
            if isinstance(part, StackingClassifier | StackingRegressor) and part.final_estimator is None:
                part.final_estimator = LogisticRegression() if isinstance(part, StackingClassifier) else RidgeCV()
        return model

    @property
    def _is_classifier(self) -> bool:
        return hasattr(self._model, "predict_proba")

    @cached_property
    def _on_frame(self) -> bool:
        from sklearn.compose import ColumnTransformer
        from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

        by_name = (ColumnTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder)
        parts = self.estimator.get_params().values()
        return self.inputs == "frame" or (self.inputs == "auto" and any(isinstance(part, by_name) for part in parts))

    def fit(self, task: tk.Task) -> tk.Predictor:
        from sklearn.base import clone

        if task.features.matrix.shape[1] == 0:
            return Mean().fit(task)
        model = clone(self._model)
        unseeded = [key for key, value in model.get_params().items() if key.endswith("random_state") and value is None]
        if unseeded:
            model.set_params(**dict.fromkeys(unseeded, task.seed % 2**31))
        seen: tk.Indices | None = None
        target: Any = task.target
        if self._is_classifier:
            task = self._as_classes(task) if task.kind == "fractional" else task
            seen, target = np.unique(task.target.astype(np.intp), return_inverse=True)
            if len(seen) == 1:
                return Mean().fit(task)
        weights = {} if task.weights is None else {str(_weight_argument(model)): task.weights.copy()}
        model.fit(_inputs(task.features, self._on_frame), target.copy(), **weights)
        return Fitted(model, self._on_frame, task.kind, task.classes, seen)

    def _as_classes(self, task: tk.Task) -> tk.Task:
        """Classes with the same conditional mean as a fractional target."""
        if self.supports.weights and _sums_over_copies(self._model):
            return as_weighted_classes(task)
        return _as_drawn_classes(task)


def _sums_over_copies(model: Any) -> bool:
    """Whether the last model does, and no earlier step can read the target: those steps get no weights."""
    *earlier, last = [step for _, step in getattr(model, "steps", [("", model)])]
    transformers = [type(part) for step in earlier for part in _parts(step)]
    blind = all(t.__module__.startswith(BLIND_TO_TARGET) and t.__name__ != "TargetEncoder" for t in transformers)
    return blind and type(last).__name__ in SUMS_OVER_COPIES


def _as_drawn_classes(task: tk.Task) -> tk.Task:
    """Each row of a fractional target y as a 1 with chance y. Systematic sampling keeps the total right too."""
    rng = np.random.default_rng(task.seed)
    order = np.lexsort((rng.random(len(task.target)), task.target))
    classes = np.empty(len(order))
    classes[order] = np.diff(np.floor(rng.random() + task.target[order].cumsum()), prepend=0).clip(0, 1)
    return replace(task, target=classes)


def as_weighted_classes(task: tk.Task) -> tk.Task:
    """Each row of a fractional target y as a 1 with weight y, and as a 0 with weight 1 - y."""
    size = len(task.target)
    shares = np.concatenate([task.target, 1 - task.target])
    kept = shares.nonzero()[0]
    both = task.take(kept % size)
    weights = shares[kept] * (1 if both.weights is None else both.weights)
    return replace(both, target=(kept < size).astype(float), weights=weights)


def _inputs(features: tk.Features, on_frame: bool) -> Any:
    """A copy, since some estimators work in place. Frames get text names, as scikit-learn demands."""
    return features.frame.rename(columns=str) if on_frame else features.matrix.copy()


def _parts(estimator: Any) -> list[Any]:
    """The estimator, and every estimator nested in it."""
    nested = estimator.get_params().values() if hasattr(estimator, "get_params") else ()
    return [part for part in (estimator, *nested) if hasattr(part, "get_params") and not isinstance(part, type)]


def _declares_classes(estimator: Any) -> bool:
    from sklearn.base import is_classifier

    return hasattr(estimator, "__sklearn_tags__") and bool(is_classifier(estimator))


def _weight_argument(estimator: Any) -> str | None:
    """The argument of ``fit`` that carries weights to the final model, if there is one."""
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.ensemble import StackingClassifier, StackingRegressor, VotingClassifier, VotingRegressor
    from sklearn.utils.validation import has_fit_parameter

    if steps := getattr(estimator, "steps", None):
        name, last = steps[-1]
        inner = _weight_argument(last)
        return inner and f"{name}__{inner}"
    if isinstance(estimator, TransformedTargetRegressor):
        return "sample_weight" if estimator.regressor is None else _weight_argument(estimator.regressor)
    if isinstance(estimator, StackingClassifier | StackingRegressor | VotingClassifier | VotingRegressor):
        # An ensemble hands every member the same argument.
        members = [member for _, member in estimator.estimators if member != "drop"]
        if hasattr(estimator, "final_estimator"):
            members.append(estimator.final_estimator)
        return "sample_weight" if all(_weight_argument(member) == "sample_weight" for member in members) else None
    # A search or a calibrator passes weights on, and some would drop them quietly if the inner model took none.
    if (wrapped := getattr(estimator, "estimator", None)) is not None:
        if not has_fit_parameter(estimator, "sample_weight"):
            return _weight_argument(wrapped) if hasattr(estimator, "cv") else None
        return "sample_weight" if _weight_argument(wrapped) == "sample_weight" else None
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None
