import numpy as np
import pytest

from models.tower.threshold import choose_threshold


def test_separate_classes_are_cut_in_the_middle_of_their_gap():
    assert choose_threshold(np.array([0.1, 0.2, 0.8, 0.9]), np.array([False, False, True, True])) == pytest.approx(0.5)


@pytest.mark.parametrize("target", [None, 0.99])
def test_overlapping_classes_are_cut_at_the_balance_point_or_a_target_recall(target):
    anomalous = np.arange(2000) % 4 == 0
    scores = np.random.default_rng(0).normal(size=2000) + 2 * anomalous
    alarm = scores >= choose_threshold(scores, anomalous, target)
    assert alarm[anomalous].mean() == pytest.approx(target or 1 - alarm[~anomalous].mean(), abs=0.002)
