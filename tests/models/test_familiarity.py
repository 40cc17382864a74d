import pytest
import torch

from models.familiarity import Familiarity, FamiliaritySpec, as_if_left_out, choose_limit
from models.familiarity_config import DINOV2


def test_the_distance_of_a_photo_that_is_left_out_needs_no_new_fit():
    network = Familiarity(FamiliaritySpec(backbone=DINOV2, blocks=1))
    features = torch.randn(40, len(network.mean), generator=torch.Generator().manual_seed(0))
    network.fit(features)
    estimate = as_if_left_out(network.distance(features))[0]
    network.fit(features[1:])
    assert estimate.item() == pytest.approx(network.distance(features[:1]).item(), rel=0.05)


def test_few_photos_and_equal_photos_leave_room():
    assert choose_limit([9, 11], 3) > choose_limit([9, 11] * 50, 3) > 13
    assert choose_limit([10] * 100, 3) > 13
