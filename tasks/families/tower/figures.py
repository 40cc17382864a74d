"""The tower family's curves and figures."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from models.packs import Pack
from models.tower.inference import CLASSES
from tasks.domain.drawing import plot
from tasks.domain.scores import Curve, Values

MOST_MAPPED = 400


def _rates(scores: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Recall, precision and false alarms at each distinct score, from the highest down."""
    order = np.argsort(-scores)
    last_of_score = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    found = truth[order].cumsum()[last_of_score]
    return found / truth.sum(), found / (last_of_score + 1), (last_of_score + 1 - found) / (~truth).sum()


def average_precision(scores: np.ndarray, truth: np.ndarray) -> float:
    """Equal to scikit-learn's, whose checks of its input take most of the time in a bootstrap."""
    recall, precision, _ = _rates(scores, truth)
    return float(np.diff(recall, prepend=0) @ precision)


def _columns(rows: Sequence[Values], *names: str) -> list[np.ndarray]:
    return [np.array([row[name] for row in rows]) for name in names]


def curves(rows: Sequence[Values]) -> list[Curve]:
    scores, truth = _columns(rows, "score", "truth")
    if len(set(truth)) < 2:
        return []
    recall, precision, false_alarms = _rates(scores, truth)
    return [
        Curve("ROC", "False alarms", "Recall", [0, *false_alarms], [0, *recall]),
        Curve("Precision and recall", "Recall", "Precision", [0, *recall], [precision[0], *precision]),
    ]


def draw_scores(rows: Sequence[Values], out: Path) -> None:
    scores, truth, alarm = _columns(rows, "score", "truth", "alarm")
    with plot(out / "score-histogram.png", "Scores", "Anomaly score", "Crops") as axes:
        for number, name in enumerate(CLASSES):
            axes.hist(scores[truth == number], np.linspace(0, 1, 41).tolist(), alpha=0.6, label=name)
    with plot(out / "confusion-matrix.png", "At the stored threshold", "Model says", "Label") as axes:
        counts = np.bincount(2 * truth + alarm, minlength=4).reshape(2, 2)
        axes.imshow(counts, cmap="Blues", vmin=0, vmax=counts.max() * 1.8)
        axes.set(xticks=[0, 1], yticks=[0, 1], xticklabels=CLASSES, yticklabels=CLASSES)
        for (y, x), count in np.ndenumerate(counts):
            axes.text(x, y, str(count), ha="center", va="center", size=16)


def draw_crops(pack_file: Path, out: Path) -> None:
    from sklearn.manifold import TSNE

    pack = Pack(pack_file)
    chosen = range(0, len(pack), -(-len(pack) // MOST_MAPPED))
    crops = pack.stack("thumbnail", chosen)[:, ::2, ::2]
    truth = pack.stack("anomalous", chosen)
    mapper = TSNE(perplexity=min(30, len(crops) / 3), max_iter=400, random_state=0)
    points = mapper.fit_transform(crops.reshape(len(crops), -1) / 255)
    with plot(out / "t-sne.png", "t-SNE of the training crops") as axes:
        for number, name in enumerate(CLASSES):
            axes.scatter(points[truth == number, 0], points[truth == number, 1], s=12, alpha=0.7, label=name)
