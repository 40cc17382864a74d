"""`inspect --labels` writes a delivery that ingest reads rightly, and never overwrites a person's work."""

import json
import shutil

import pytest
from PIL import Image

from tasks.core.store import digest
from tasks.formats.sheets import read_sheet
from tasks.intake.delivery import Delivery
from tasks.intake.labels.boxes import BoxLabels
from tasks.ledger.records import ModelUse
from tasks.operations.survey.strings import SIZE
from tests.drawing import save, voc, write
from tests.inspection.findings import MEDIA, room_for, sheet, tree

pytestmark = pytest.mark.slow

FIRST = f"{MEDIA}/DJI_0001_T"
CORRECTED = voc(("insulator", 5, 5, 50, 90), size=SIZE)


@pytest.fixture
def inspect(site, card, out):
    return lambda: site("inspect", card, "--out", out, "--labels")


@pytest.fixture
def labels(out):
    return out / "labels/insulator"


def paired(folder):
    """For each photo, the label file that ingest takes, and the photo's size as that file gives it."""
    delivery = Delivery(folder)
    boxes = BoxLabels(delivery)
    return {
        name: [(file, getattr(said, "size", said)) for file, said in boxes.annotations(name)]
        for name in delivery.photos
    }


def add_photo(card, name, size=(300, 200)):
    return save(card / name, Image.open(card / f"{FIRST}.JPG").resize(size))


def test_a_full_disk_leaves_no_half_photo_and_no_label_unknown_to_the_ledger(site, card, out, inspect, labels):
    large = add_photo(card, "large.bmp", (620, 465))
    large.write_bytes(large.read_bytes() + bytes(2**23))
    with room_for(2**23):
        site.refused(6, "inspect", card, "--out", out, "--labels")
    assert [name for name in tree(labels) if "large" in name] == []
    proposals = json.loads(site.workspace.store.get(site.history.recorded(ModelUse)[-1].record.proposals))
    assert digest(large.read_bytes()) in proposals["insulator"]
    inspect()
    assert (labels / "large.bmp").read_bytes() == large.read_bytes()


def test_files_that_were_cut_short_are_mended(inspect, labels):
    inspect()
    whole = tree(labels)
    for name in (f"{FIRST}.JPG", f"{FIRST}.xml", "labels.csv"):
        write(labels / name, whole[name][: len(whole[name]) // 2])
    inspect()
    assert tree(labels) == whole


@pytest.mark.parametrize("later", [False, True])
def test_photos_that_differ_only_in_type_have_label_files_of_their_own(card, inspect, labels, later):
    if later:
        inspect()
        write(labels / f"{FIRST}.xml", CORRECTED)
    add_photo(card, f"{FIRST}.bmp")
    add_photo(card, f"{FIRST}.png", (280, 210))
    inspect()
    for suffix, size in (("JPG", SIZE), ("bmp", (300, 200)), ("png", (280, 210))):
        assert paired(labels)[f"{FIRST}.{suffix}"] == [(f"{FIRST}.{suffix}.xml", size)]
    assert ((labels / f"{FIRST}.JPG.xml").read_text() == CORRECTED) == later


def test_a_shared_label_file_goes_to_the_photo_that_it_names(card, inspect, labels):
    inspect()
    shutil.copyfile(add_photo(card, f"{FIRST}.png"), labels / f"{FIRST}.png")
    corrected = voc(size=(300, 200)).replace("<size>", "<filename>DJI_0001_T.png</filename><size>")
    write(labels / f"{FIRST}.xml", corrected)
    inspect()
    assert paired(labels)[f"{FIRST}.JPG"] == [(f"{FIRST}.JPG.xml", SIZE)]
    assert (labels / f"{FIRST}.png.xml").read_text() == corrected


@pytest.mark.parametrize("suffix", ["JPG", "jpg"])
def test_another_picture_under_a_corrected_photos_name_gets_its_own(card, inspect, labels, suffix):
    inspect()
    write(labels / f"{FIRST}.xml", CORRECTED)
    before = (labels / f"{FIRST}.JPG").read_bytes()
    stem = f"{FIRST}-{digest(add_photo(card, f'{FIRST}.{suffix}').read_bytes())[:12]}"
    inspect()
    assert paired(labels)[f"{stem}.{suffix}"] == [(f"{stem}.xml", (300, 200))]
    assert paired(labels)[f"{FIRST}.JPG"] == [(f"{FIRST}.xml", SIZE)]
    assert ((labels / f"{FIRST}.JPG").read_bytes(), (labels / f"{FIRST}.xml").read_text()) == (before, CORRECTED)


def test_an_untouched_sheet_ranks_later_photos_among_the_others(card, inspect, labels):
    inspect()
    add_photo(card, "later.jpg")
    inspect()
    certainties = [float(row["certainty"]) for row in sheet(labels / "labels.csv")]
    assert (len(certainties), certainties) == (4, sorted(certainties))


@pytest.mark.parametrize(("encoding", "name"), [("gb18030", "b.jpg"), ("gb18030", "后.jpg"), ("utf-16", "b.jpg")])
def test_a_sheet_that_a_person_saved_keeps_its_rows_and_gains_later_photos(card, inspect, labels, encoding, name):
    inspect()
    write(labels / "labels.csv", f"note;confirmed;File\n绝缘子已经检查过了;是;{FIRST}.JPG".encode(encoding))
    add_photo(card, name)
    inspect()
    rows = read_sheet(labels / "labels.csv")
    assert sorted(file for file, _ in rows) == sorted(paired(labels))
    assert (rows[0][1].confirmed, rows[0][1].slices) == (True, (("note", "绝缘子已经检查过了"),))
    once = tree(labels)
    inspect()
    assert tree(labels) == once
