"""A picture of a codebook among its points."""

from __future__ import annotations

import numpy as np

from streamctx import plotting, text
from streamctx.models.codebook.book import Centroid

LABELS = 16  # on the most used centroids
LABEL_SYMBOLS, LABEL_LENGTH = 6, 24


def draw(points: np.ndarray, owners: np.ndarray, centroids: list[Centroid]) -> plotting.Picture:
    """`owners` has each point's place in `centroids`."""
    picture, axes = plotting.canvas(6.5, 6.5 if points.shape[1] > 1 else 4)
    axes.set_title(f"{len(points):,} points and their {len(centroids):,} centroids")
    if not centroids:
        return picture
    centres = np.array([centroid.point for centroid in centroids])
    names = "first coordinate", "second coordinate"
    if centres.shape[1] == 1:  # on a line they would hide one another
        ranks = centres[:, 0].argsort().argsort()
        points, centres = np.c_[points, ranks[owners]], np.c_[centres, ranks]
        names = "coordinate", "centroid, from the left"
    elif centres.shape[1] > 2:
        spread = centres - centres.mean(axis=0)
        plane = np.linalg.eigh(spread.T @ spread)[1][:, :-3:-1]
        points, centres = points @ plane, centres @ plane
        names = "first principal axis", "second principal axis"
    axes.scatter(*points.T, s=5, c=owners % 20, cmap="tab20", vmin=0, vmax=19, linewidths=0)
    axes.scatter(*centres.T, s=40 if len(centres) <= 256 else 8, c="black", marker="+")
    axes.set(xlabel=names[0], ylabel=names[1])
    axes.margins(0.08)
    span, labelled = np.ptp(np.r_[points, centres], axis=0) + 1e-9, np.zeros((0, 2))
    for centre, centroid in zip(centres, centroids):
        crowded = (abs(labelled - centre) < span * (0.14, 0.04)).all(axis=1).any()
        if centroid.suffix and not crowded and len(labelled) < LABELS:
            labelled = np.r_[labelled, [centre]]
            axes.annotate(
                _label(centroid),
                centre,
                (0, 6),
                textcoords="offset points",
                ha="center",
                fontsize=8,
                bbox={"color": "white", "alpha": 0.75, "pad": 1},
            )
    return picture


def _label(centroid: Centroid) -> str:
    label = text.show_context(centroid.suffix[-LABEL_SYMBOLS:])
    cut = len(label) > LABEL_LENGTH or len(centroid.suffix) > LABEL_SYMBOLS
    return plotting.literal("…" * cut + label[-LABEL_LENGTH:])
