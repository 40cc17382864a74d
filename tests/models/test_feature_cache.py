import numpy as np
import pytest
import torch

from models import frozen
from models.frozen import FeatureCache, FrozenTransformer
from models.packs import Pack


@pytest.fixture(scope="module")
def network():
    return FrozenTransformer("vit_small_patch14_dinov2.lvd142m", [1], pretrained=True)


def computed(cache, *keys):
    """The keys that the cache did not have."""
    missing = []

    def compute(key):
        missing.append(key)
        return {"features": np.frombuffer(key, np.uint8)}

    for key in keys:
        assert Pack(cache.file(key, lambda key=key: compute(key)))[0]["features"].tobytes() == key
    return missing


def test_a_later_run_computes_only_new_pictures(network, tmp_path):
    assert computed(FeatureCache(tmp_path, network, __file__), b"a", b"b", b"a") == [b"a", b"b"]
    assert computed(FeatureCache(tmp_path, network, __file__), b"a", b"b", b"c") == [b"c"]


def test_another_network_shares_nothing(network, tmp_path):
    computed(FeatureCache(tmp_path, network, __file__), b"a")
    deeper = FrozenTransformer("vit_small_patch14_dinov2.lvd142m", [2], pretrained=True)
    assert computed(FeatureCache(tmp_path, deeper, __file__), b"a") == [b"a"]


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_file_that_was_cut_short_is_computed_again(network, tmp_path, kept):
    cache = FeatureCache(tmp_path, network, __file__)
    computed(cache, b"a")
    (file,) = tmp_path.glob("*/*")
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    assert computed(cache, b"a") == [b"a"]


def test_attention_by_head_gives_the_features_of_the_fused_one(monkeypatch):
    torch.manual_seed(0)
    network = frozen.FrozenTransformer("vit_small_patch14_dinov2.lvd142m", [2], pretrained=True)
    batch = torch.rand(2, 3, 56, 70)
    exact = network(batch)[1]
    monkeypatch.setattr(frozen, "LONG_SEQUENCE", 0)
    with torch.autocast("cpu", torch.bfloat16):
        assert (network(batch)[1] - exact).norm() < 0.05 * exact.norm()
