import io
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from tasks.intake.groups import assign_groups
from tasks.intake.measures import measure
from tasks.intake.samples import Sample
from tasks.intake.splits import assign_splits
from tasks.store import digest
from tests.drawing import scene

METRE = 1 / 111_195


def sample(name, **fields):
    content = digest(name.encode())
    return Sample(**{"source": name, "sha256": content, "fingerprint": bytes.fromhex(content)[:16]} | fields)


def placed(standing, new):
    return assign_splits(*assign_groups(standing, new), lambda sample: [sample.label], seed=0)


def groups(*samples):
    return [sample.group for sample in placed([], samples)[0]]


def saved_again(image):
    image.save(content := io.BytesIO(), "JPEG", quality=40)
    return Image.open(content)


@pytest.mark.parametrize(
    "change",
    [
        saved_again,
        lambda image: saved_again(image.resize((213, 160))),
        lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
        lambda image: ImageEnhance.Brightness(image).enhance(0.8),
    ],
)
def test_copies_share_a_group_and_other_photos_do_not(change):
    photos = [scene(seed, (320, 240)) for seed in range(12)]
    found = groups(
        *(sample(str(n), fingerprint=measure(p).fingerprint) for n, p in enumerate([*photos, *map(change, photos)]))
    )
    assert found[:12] == found[12:]
    assert len(set(found)) == 12


def test_roboflow_copies_share_a_group():
    a, b, c, other = groups(*map(sample, ["x/7_jpg.rf.0a1b.jpg", "y/7_jpg.rf.ffe2.jpg", "7.jpg", "8_jpg.rf.0c.jpg"]))
    assert a == b == c != other


def test_a_burst_is_a_group_but_a_steady_series_is_not_one():
    assert len(set(groups(*(sample(str(t), taken=t) for t in (0, 1, 2, 60))))) == 2
    assert len(set(groups(*(sample(str(t), taken=t) for t in range(0, 200, 2))))) == 50


def test_a_line_flown_without_a_pause_is_not_one_group():
    line = [sample(str(n), position=(40 + 8 * n * METRE, 116), taken=n) for n in range(200)]
    assert max(Counter(groups(*line)).values()) <= 4


def test_a_tower_flown_again_keeps_its_split():
    standing, _ = placed([], [sample("a", position=(40, 116), split="test"), sample("b", asset="t9", split="val")])
    again = [sample("c", position=(40 + 12 * METRE, 116), split="train"), sample("d", asset="t9")]
    after, notes = placed(standing, again)
    assert [sample.split for sample in after] == ["test", "val", "test", "val"]
    assert len(notes) == 1
    assert "c was given for train" in notes[0]


def test_named_towers_that_stand_close_stay_apart():
    assert groups(sample("a", asset="t1", position=(40, 116)), sample("b", asset="t2", position=(40, 116))) == [
        "t1",
        "t2",
    ]


def test_a_photo_that_would_join_two_splits_is_held():
    standing, _ = placed([], [sample("a", asset="t1", split="train"), sample("b", split="test")])
    after, _ = placed(standing, [sample("c", asset="t1", fingerprint=standing[1].fingerprint), sample("d", asset="t1")])
    assert [sample.split for sample in after] == ["train", "test", "held", "train"]
    assert after[:2] == standing


def test_splits_are_stratified_whole_groups_that_stay():
    first = [sample(f"{n}", asset=f"t{n // 3}", label="rare" if n < 30 else "usual") for n in range(300)]
    standing, _ = placed([], first)
    assert Counter(sample.split for sample in standing if sample.label == "rare") == {"train": 18, "val": 6, "test": 6}
    assert len({(sample.group, sample.split) for sample in standing}) == 100
    shuffled = [first[index] for index in np.random.default_rng(0).permutation(300)]
    assert set(placed([], shuffled)[0]) == set(standing)
    assert placed(standing, [replace(sample(f"new {n}"), label="rare") for n in range(50)])[0][:300] == standing
