"""`SequenceClassifier` for scikit-learn. Importing this needs the `sklearn` extra."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from streamctx.classes import classifier
from streamctx.models.base import Model

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, column_or_1d
except ImportError as error:
    raise ImportError(
        'This needs scikit-learn. In the streamctx folder, run: pip install ".[sklearn]"'
    ) from error


class SequenceClassifier(ClassifierMixin, BaseEstimator):
    """`streamctx.SequenceClassifier` on a list of sequences. `classifier_` is the fitted one.

    A search can vary the model's own arguments, as `model__max_depth`.

    >>> fitted = SequenceClassifier().fit(["abababab", "aabbaabb"], ["quick", "slow"])
    >>> fitted.predict(["bbaabbaa"]).tolist()
    ['slow']
    """

    def __init__(self, model: Model | None = None, max_size: float | None = None) -> None:
        self.model = model
        self.max_size = max_size

    def set_params(self, **params: Any) -> Self:
        """River's models lack `set_params`, so the model is replaced by a changed copy."""
        nested = [name for name in params if name.startswith("model__")]
        changes = {name.removeprefix("model__"): params.pop(name) for name in nested}
        super().set_params(**params)
        if changes:
            if self.model is None:
                raise ValueError(f"{nested[0]} needs a model, as in model=streamctx.Predictor().")
            self.model = self.model.clone(changes)
        return self

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from nothing. `X` is a list, array or column of sequences."""
        for fitted in "classifier_", "classes_":
            self.__dict__.pop(fitted, None)
        self.partial_fit(X, y)
        self.classifier_.calibrate()
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn more. New classes may come at any time, so `classes` is optional."""
        samples, labels = _samples(X), column_or_1d(y, warn=True)
        if len(samples) != len(labels) or not len(labels):
            raise ValueError(
                f"X and y need the same length, and at least 1: they have {len(samples):,} "
                f"and {len(labels):,}."
            )
        check_classification_targets(labels)
        if not hasattr(self, "classifier_"):
            self.classifier_ = classifier.SequenceClassifier(self.model, max_size=self.max_size)
            self.classes_ = labels[:0]
        listed = [] if classes is None else [classes]
        self.classes_ = np.unique(np.concatenate([self.classes_, labels, *listed]))
        for sample, label in zip(samples, labels.tolist()):
            self.classifier_.learn_one(sample, label)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """A row for each sequence, and a column for each of `classes_`."""
        check_is_fitted(self)
        labels = self.classes_.tolist()
        answers = map(self.classifier_.predict_proba_one, _samples(X))
        chances = [[answer.get(label, 0.0) for label in labels] for answer in answers]
        return np.array(chances).reshape(-1, len(labels))

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each sequence."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags


def _samples(X: Any) -> list[dict[str, Any]]:
    if isinstance(X, str | bytes) or hasattr(X, "columns"):
        raise TypeError(f"X must be a list or one column of sequences, not a {type(X).__name__}.")
    if isinstance(X, np.ndarray) and X.shape[1:] == (1,) and X.dtype.kind in "OUS":
        X = X[:, 0]  # a column, which would otherwise make each text one symbol
    return [{"sequence": sequence} for sequence in X]
