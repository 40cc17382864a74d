import pytest
from openpyxl import Workbook
from PIL import Image, ImageFilter

from tasks.families import family_named
from tasks.intake.delivery import Delivery
from tests.drawing import save, scene, voc, write

CLEAN = [("normal", "7", (("region", "north"),)), ("anomalous", "t-8", (("region", "south"),))]
SHEET = "file,label,tower id,region\na.jpg,normal,7,north\nb.jpg,tilted,T-8,south\n"


def read(folder, *photos, renames=None):
    for seed, name in enumerate(photos):
        save(folder / name, scene(seed))
    return family_named("tower").read(Delivery(folder, renames))


def told(readings):
    return [(reading.sample.label, reading.sample.asset, reading.sample.slices) for reading in readings]


SHEETS = {
    "clean": SHEET,
    "semicolons under a title": "\ufeffLine 7;;;\r\n;;;\r\n" + SHEET.replace(",", ";").replace("\n", "\r\n;;;\r\n"),
    "unicode text": SHEET.replace(",", "\t").encode("utf-16"),
    "a separator line": "sep=|\n" + SHEET.replace(",", "|"),
    "old mac": SHEET.replace("\n", "\r"),
    "typed by hand": 'Region, Tower_ID, "Label", File Name\nNorth, 007, Normal , A.JPG\nSouth, t-8, TILTED, .\\b\n',
    "chinese windows": "文件名,标签,杆塔号,region\na.jpg,正常,7.0,north\nb.jpg,异常,T-8,south\n".encode("gb18030"),
    "pasted twice": SHEET + SHEET,
}


@pytest.mark.parametrize("content", SHEETS.values(), ids=SHEETS)
def test_every_way_of_saving_a_sheet_reads_the_same(tmp_path, content):
    write(tmp_path / "labels.csv", content)
    assert told(read(tmp_path, "a.jpg", "b.jpg")) == CLEAN


def test_an_excel_sheet(tmp_path):
    book = Workbook()
    for row in [["Line 7"], [], *(line.split(",") for line in SHEET.splitlines())]:
        book.create_sheet("Labels") if len(book.worksheets) == 1 else None
        book["Labels"].append([7 if cell == "7" else cell for cell in row])
    book.save(tmp_path / "labels.xlsx")
    assert told(read(tmp_path, "a.jpg", "b.jpg")) == CLEAN


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (SHEET.replace("normal", "nromal"), "unknown label 'nromal'. The labels are normal and anomalous."),
        (SHEET.replace("normal", "0"), "unknown label '0'"),
        (SHEET + "a.jpg,tilted,7,north", "both 'normal' and 'tilted'"),
        (SHEET.replace("file", "which"), "no header row"),
        (SHEET.replace("region", "class"), "both name the label"),
        (SHEET.replace("north", "north,east"), "row 2 has more cells"),
    ],
)
def test_a_doubtful_sheet_names_its_cause(tmp_path, content, says):
    write(tmp_path / "labels.csv", content)
    assert says in "".join(read(tmp_path, "a.jpg")[0].faults.values())


@pytest.mark.parametrize(
    ("path", "label", "asset", "split"),
    [
        ("Normal/a.jpg", "normal", "", ""),
        ("异常/a.JPG", "anomalous", "", ""),
        ("test/leaning/pole-9/a.jpg", "anomalous", "pole-9", "test"),
        ("good/DCIM/100MEDIA/a.jpg", "normal", "", ""),
        ("good/12345678/a.jpg", "normal", "12345678", ""),
        ("good/pole-9/morning/a.jpg", "normal", "pole-9", ""),
        ("schief/a.jpg", "anomalous", "", ""),
    ],
)
def test_folders_give_label_tower_and_split(tmp_path, path, label, asset, split):
    sample = read(tmp_path, path, renames={"Schief": "tilted"})[0].sample
    assert (sample.label, sample.asset, sample.split) == (label, asset, split)


def test_boxes_on_a_whole_photo_become_crops(tmp_path):
    write(tmp_path / "a.xml", voc(("good", 10, 10, 60, 110), ("Leaning", 90, 10, 150, 100)))
    sample, tower = read(tmp_path, "a.jpg")[0].sample, family_named("tower")
    shapes = [crop.shape for crop in tower.test_pictures(sample, tmp_path)]
    assert dict(zip(tower.labels(sample), shapes, strict=True)) == {"normal": (100, 50, 3), "anomalous": (90, 60, 3)}


@pytest.mark.parametrize("name", ["trainingset", "unnormal", "not upright"])
def test_an_unknown_label_gets_no_hint_at_a_class(tmp_path, name):
    (reading,) = read(tmp_path, f"{name}/a.jpg")
    advice = "The labels are normal and anomalous. Add other names under intake.labels."
    assert reading.faults == {"known labels": f"unknown label {name!r}. {advice}"}


def test_a_difficult_tower_is_no_crop_and_neither_is_its_whole_photo(tmp_path):
    labels = voc(("good", 10, 10, 60, 110), ("leaning", 90, 10, 150, 100))
    write(tmp_path / "good/a.xml", labels.replace("leaning</name>", "leaning</name><difficult>1</difficult>"))
    write(tmp_path / "good/b.xml", labels.replace("</name>", "</name><difficult>1</difficult>"))
    mixed, only_difficult = read(tmp_path, "good/a.jpg", "good/b.jpg")
    tower = family_named("tower")
    assert tower.labels(mixed.sample) == ["normal"]
    assert [crop.shape for crop in tower.test_pictures(mixed.sample, tmp_path)] == [(100, 50, 3)]
    assert "crowd or difficult" in only_difficult.faults["labelled"]


def test_expectations_quarantine_bad_photos_and_refuse_too_many(nowhere):
    folder = nowhere.root / "delivery"
    bad = {
        "pixels; it needs 16": scene().resize((12, 12)),
        "times as long": scene().resize((400, 20)),
        "black or white": Image.new("RGB", (64, 64)),
        "blurred": scene().filter(ImageFilter.GaussianBlur(8)),
    }
    for number, image in enumerate(bad.values()):
        save(folder / f"normal/bad-{number}.png", image)
    save(folder / "normal/twice.jpg"), save(folder / "tilted/twice.jpg"), save(folder / "tilted/good.jpg", scene(1))
    done = nowhere.run("validate", "tower", folder, "--report", "report.html")
    reasons = {file["path"]: file["reason"] for file in done.value["files"]}
    assert done.status == 3
    assert all(says in reasons[f"normal/bad-{number}.png"] for number, says in enumerate(bad))
    assert "labelled differently" in reasons["tilted/twice.jpg"]
    assert done.value["counts"] == {"accepted": 1, "repaired": 0, "quarantined": 6}
    assert (nowhere.root / "report.html").read_text().count("data:image/jpeg") == 6


def test_every_failing_file_is_quarantined_however_many(nowhere):
    for number in range(260):
        save(nowhere.root / f"d/normal/{number}.png", Image.new("RGB", (300 + number, 16), "grey"))
    assert nowhere.run("validate", "tower", "d").value["counts"]["quarantined"] == 260
