import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from models.raindrop import inference, predictor
from tasks.datasets.validation import validate
from tasks.domain.photos import decode
from tasks.families import family_named
from tasks.families.raindrop.synthetic import with_drops
from tasks.operations.survey.sample import render
from tasks.settings.models import model_named
from tests.drawing import exif, save, scene

RAINDROP = family_named("raindrop")
CLEAN = scene(0, (240, 180))
RAINY = Image.fromarray(with_drops(np.asarray(CLEAN), 1))


def check(folder, files):
    for name, image in files.items():
        save(folder / name, image, quality=95)
    return validate(model_named("raindrop"), folder, None)


@pytest.mark.parametrize(
    ("rainy", "clean"),
    [
        ("data/7_rain.jpg", "gt/7_clean.jpg"),
        ("input/7.JPG", "target/7.png"),
        ("Rain/day 1/7.png", "Clean/day 1/7.png"),
        ("7_rain.jpg", "7_clean.jpg"),
        ("data/rain-7.jpg", "data/clean-7.jpg"),
    ],
)
def test_partners_are_found_as_people_lay_them_out(tmp_path, rainy, clean):
    (file,) = check(tmp_path, {rainy: RAINY, clean: CLEAN}).report.files
    assert (file.path, file.clean, file.status) == (rainy, clean, "accepted")


@pytest.mark.parametrize(
    ("partner", "says"),
    [
        (scene(5, (240, 180)), "another scene"),
        (RAINY, "same picture"),
        (CLEAN.resize((120, 90)), "size differs by 120"),
        (Image.fromarray(np.roll(CLEAN, 20, 1)), "shifted by 8.3%"),
        (CLEAN.point(lambda value: value // 2), "too much for drops"),
    ],
)
def test_a_pair_that_is_none_is_quarantined(tmp_path, partner, says):
    assert says in check(tmp_path, {"rain/7.jpg": RAINY, "clean/7.png": partner}).report.files[0].reason


def test_a_small_shift_is_corrected_for_training_but_not_for_testing(tmp_path):
    (sample,) = check(
        tmp_path, {"rain/7.png": RAINY.crop((3, 0, 239, 178)), "clean/7.png": CLEAN.crop((0, 2, 237, 180))}
    ).samples
    (pair,) = RAINDROP.pack(sample, tmp_path, [], None)
    assert sample.partner.shift == (3, -2)
    assert np.median(np.abs(pair["rainy"].astype(int) - pair["clean"])) == 0
    assert [picture.shape for picture in RAINDROP.test_pictures(sample, tmp_path)] == [(178, 236, 3), (178, 237, 3)]


def test_swapped_sides_are_refused(tmp_path):
    render("raindrop", tmp_path, 12)
    assert check(tmp_path, {}).report.refusal is None
    (tmp_path / "rain").rename(tmp_path / "gt"), (tmp_path / "clean").rename(tmp_path / "data")
    assert "swapped" in check(tmp_path, {}).report.refusal


@pytest.mark.parametrize("recipe", ["paper", "modern"])
def test_tiles_leave_no_seam_and_any_size_is_kept(recipe, monkeypatch):
    torch.manual_seed(0)
    model = predictor.RaindropPredictor(predictor.RaindropSpec(recipe=recipe, width=16)).eval()
    for parameter in model.parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)
    photo = np.asarray(scene(0, (701, 53)))
    (whole,) = model.predict([photo])
    monkeypatch.setattr(inference, "TILE", 256)
    (tiled,) = model.predict([photo])
    assert tiled.picture.shape == photo.shape
    assert np.abs(whole.picture.astype(int) - photo).mean() > 1
    assert np.abs(whole.picture.astype(int) - tiled.picture).max() <= 1


@pytest.mark.parametrize("name", ["a.JPG", "a.png", "a.tiff"])
def test_a_cleaned_photo_keeps_its_type_exif_and_position(tmp_path, name):
    stored = CLEAN.transpose(Image.Transpose.ROTATE_90)
    photo = decode(save(tmp_path / name, stored, exif=exif(6, position=(40.5, 116.25))))
    output = (
        tmp_path
        / RAINDROP.record(photo, [], [inference.Cleaned(0.5, True, lambda: photo.pixels)], name, tmp_path)["output"]
    )
    cleaned = decode(output)
    assert (cleaned.format, cleaned.position, cleaned.camera) == (photo.format, (40.5, 116.25), "DJI FC6310")
    assert cleaned.image.size == CLEAN.size
    assert Image.open(output).getexif().get(ExifTags.Base.Orientation, 1) == 1
