import io
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from tasks.core.store import digest
from tasks.datasets.grouping.groups import assign_groups, regroup
from tasks.datasets.splits import assign_splits
from tasks.domain.samples import Sample
from tasks.intake.measures import measure
from tests.datasets.flights import METRE, corridor, flown, orbits
from tests.drawing import scene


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


def sizes(samples):
    return sorted(Counter(groups(*samples)).values())


def test_photos_minutes_apart_are_one_visit():
    visits = [sample(f"{hour} {n} x", taken=3600 * hour + 150 * n) for hour in range(6) for n in range(8)]
    assert sizes(visits) == [8] * 6


def test_a_long_session_is_cut_at_its_pauses_or_else_into_stretches():
    assert sizes(sample(f"{t} {n}", taken=400 * t + 40 * n) for t in range(30) for n in range(8)) == [8] * 30
    steady = sizes(sample(str(t), taken=t) for t in range(0, 4000, 2))
    assert 30 <= steady[0] <= steady[-1] <= 60


def test_a_photo_that_lost_its_fix_stays_with_its_orbit():
    flight = flown(orbits(towers=5))
    flight[17] = replace(flight[17], position=None)
    assert sizes(flight) == [12] * 5


def test_frames_of_a_slow_pan_share_a_group():
    wide = [scene(seed, (400, 240)) for seed in range(8)]
    frames = [photo.crop((12 * step, 0, 320 + 12 * step, 240)) for photo in wide for step in range(5)]
    found = groups(*(sample(f"IMG_{n}.jpg", **vars(measure(frame))) for n, frame in enumerate(frames)))
    assert found == [found[n - n % 5] for n in range(40)]
    assert len(set(found)) == 8


def test_frame_numbers_count_only_where_the_pictures_follow_them():
    random = np.random.default_rng(0)
    looks = random.uniform(0, 100, (20, 3)).repeat(4, 0) + random.normal(0, 4, (80, 3))

    def frames(looks):
        for n, (a, b, c) in enumerate(looks):
            yield sample(f"ir_{n + 5 * (n // 4)}.jpg", brightness=a, contrast=b, sharpness=c)

    assert sizes(frames(looks)) == [4] * 20
    assert sizes(frames(random.permutation(looks))) == [1] * 80


@pytest.mark.parametrize("order", ["time", "name"])
@pytest.mark.parametrize("transit", [0, 15])
@pytest.mark.parametrize(("photos", "degrees"), [(6, 360), (12, 360), (36, 360), (9, 180)])
@pytest.mark.parametrize(("radius", "span"), [(10, 300), (25, 300), (60, 300), (10, 50), (20, 50)])
def test_each_orbit_is_one_group(radius, span, photos, degrees, transit, order):
    flight = flown(orbits(8, radius, photos, span, degrees, transit), noise=1.5, order=order)
    found = {(s.slices, s.group) for s in placed([], flight)[0] if s.slices[0][1]}
    assert len(found) == len({group for _, group in found}) == 8


@pytest.mark.parametrize(("radius", "photos", "span"), [(25, 4, 300), (60, 8, 300), (12, 10, 50)])
def test_orbits_are_found_from_positions_alone(radius, photos, span):
    assert sizes(flown(orbits(10, radius, photos, span), noise=1.5, order="none")) == [photos] * 10


@pytest.mark.parametrize("step", [2, 8, 25])
def test_a_line_flown_without_a_pause_is_cut_into_stretches(step):
    first, _ = placed([], flown(corridor(300, step), noise=1.5))
    assert max(Counter(s.group for s in first).values()) <= 100 / step + 2
    after, _ = placed(first, flown(corridor(290, step * 1.03, side=6), noise=1.5, batch="b", seed=1))
    assert after[:300] == first
    assert {s.split for s in after} == {"train", "val", "test"}
    assert regroup(after) == after


def test_an_orbit_flown_again_at_another_radius_keeps_its_group():
    first, _ = placed([], flown(orbits(10, 15), noise=1.5))
    after, _ = placed(first, flown(orbits(10, 55), noise=1.5, batch="b", seed=1))
    assert [(s.group, s.split) for s in after[120:]] == [(s.group, s.split) for s in first]


@pytest.mark.parametrize(
    ("splits", "nearest"), [(("test", "val", "train"), "train"), (("test", "val"), "val"), (("test", "test"), "test")]
)
def test_merged_groups_go_to_the_split_nearest_to_training(splits, nearest):
    stored = [sample(f"photo {n} x", group=str(n), split=split, asset="t1") for n, split in enumerate(splits)]
    held = sample("held", group="held", split="held", asset="t1")
    after = regroup([held, *stored])
    assert after == [held, *(replace(s, group="t1", split=nearest) for s in stored)]
    assert regroup(after) == after


def test_a_withdrawn_photo_that_trained_still_draws_its_tower_out_of_the_test_set():
    gone = sample("a", group="a", split="train", asset="t1", withdrawn="blurred")
    assert regroup([gone, sample("b", group="b", split="test", asset="t1")])[1].split == "train"


def test_a_corrected_id_frees_its_old_name_for_another_tower():
    standing = regroup([sample("a", group="t1", split="train", asset="t2")])
    after, _ = placed(standing, [sample("b", asset="t1", split="test")])
    assert [(s.group, s.split) for s in after] == [("t2", "train"), ("t1", "test")]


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


def test_poles_photographed_from_one_spot_each_stay_apart():
    assert sizes(flown([("", 50 * pole) for pole in range(20) for _ in range(5)], noise=1.5)) == [5] * 20
