import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tasks.families import family_named
from tasks.intake.delivery import Delivery
from tests.domain.test_photos import STORED
from tests.drawing import exif, save, scene, voc, write

BOX = ("insulator", 30, 20, 110, 70)
ROW = "0 0.4375 0.375 0.5 0.4166667\n"
CLASSES = {"classes.txt": "insulator"}
XYWH = ROW.strip()
OUTLINE = "0 .1875 .1666667 .6875 .3 .5 .5833333"
ORIENTED = "0 .1875 .25 .625 .1666667 .6875 .5 .25 .5833333"
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def read(folder):
    return {reading.sample.source: reading for reading in family_named("insulator").read(Delivery(folder))}


def lay_out(folder, files):
    for seed, (name, content) in enumerate(files.items()):
        write(folder / name, content) if content is not None else save(folder / name, scene(seed))
    return read(folder)


def coco(box=BOX, name="a.jpg", size=(160, 120), key=0):
    label, x0, y0, x1, y1 = box
    return {
        "images": [{"id": key, "file_name": name, "width": size[0], "height": size[1]}],
        "categories": [{"id": 0, "name": label}],
        "annotations": [{"id": key, "image_id": key, "category_id": 0, "bbox": [x0, y0, x1 - x0, y1 - y0]}],
    }


def labelme(box=BOX, size=(160, 120)):
    shape = {"label": box[0], "shape_type": "rectangle", "points": [box[3:], box[1:3]]}
    return {"shapes": [shape], "imageWidth": size[0], "imageHeight": size[1]}


SAME_BOX = {
    "voc": {"a.xml": voc(BOX)},
    "voc from windows": {"a.XML": ("\ufeff" + voc(BOX).replace("><", ">\r\n<")).encode()},
    "voc in utf-16": {"a.xml": voc(BOX).encode("utf-16")},
    "voc with a namespace": {"a.xml": voc(BOX).replace("<annotation>", '<annotation xmlns="urn:x">')},
    "voc of no size": {"Annotations/a.xml": voc(BOX, size=(0, 0))},
    "voc at twice the size": {"a.xml": voc((" Insulator ", 60, 40, 220, 140), size=(320, 240))},
    "voc with swapped corners": {"a.xml": voc(("insulator", 110.0, 70, 30, 20))},
    "voc with a stray click": {"a.xml": voc(BOX, ("insulator", 9, 9, 9, 9))},
    "voc with a box twice": {"a.xml": voc(BOX, BOX)},
    "yolo": {"labels/a.txt": ROW, "data.yaml": "names:\n  0: insulator\n"},
    "yolo with a list": {"a.txt": ROW.encode("utf-16"), "data.yaml": "names: [insulator]"},
    "yolo polygon": {"a.txt": "0 .1875 .1666667 .6875 .3 .5 .5833333", "classes.txt": "\ufeffinsulator\r\n"},
    "yolo with a confidence": {"a.txt": f"{XYWH} 0.83", **CLASSES},
    "yolo with a track id": {"a.txt": f"{XYWH} 7", **CLASSES},
    "yolo with both": {"a.txt": f"{XYWH} 0.83 7", **CLASSES},
    "yolo with track 1 among others": {"a.txt": f"{XYWH} 0.83 1\n{XYWH} 0.5 2", **CLASSES},
    "yolo keypoints": {"a.txt": f"{XYWH} .3 .3 .9 .9", "data.yaml": "{names: [insulator], kpt_shape: [2, 2]}"},
    "yolo keypoints, tracked": {
        "labels/a.txt": f"{XYWH} .3 .3 1 0 0 0 0.83 1",
        "labels/classes.txt": "insulator",
        "data.yaml": "kpt_shape: [2, 3]",
    },
    "yolo keypoints known by their visibility": {"a.txt": f"{XYWH} .3 .3 2 .6 .5 2", **CLASSES},
    "yolo polygon with a confidence": {"a.txt": f"{OUTLINE} 0.83", **CLASSES},
    "yolo polygon with both": {"a.txt": f"{OUTLINE} 0.83 7", **CLASSES},
    "yolo oriented box": {"a.txt": ORIENTED, **CLASSES},
    "yolo oriented box with both": {"a.txt": f"{ORIENTED} 0.83 7", **CLASSES},
    "voc not difficult": {"a.xml": voc(BOX).replace("</name>", "</name><difficult> 0 </difficult>")},
    "coco": {"_annotations.coco.json": coco()},
    "coco from another machine": {"annotations/all.json": coco(name="D:\\survey\\images\\a.jpg", key="a")},
    "coco with a padded name": {"all.json": coco(("insulator\0\u200b", *BOX[1:]))},
    "labelme": {"a.json": labelme()},
    "two formats that agree": {"a.xml": voc(BOX), "a.json": labelme()},
    "card litter": {"a.xml": voc(BOX), "._a.jpg": b"x", "__MACOSX/a.xml": b"x", "a.DNG": b"x", "notes.txt": "hello"},
}


@pytest.mark.parametrize("files", SAME_BOX.values(), ids=SAME_BOX)
def test_every_way_of_saving_gives_the_same_box(tmp_path, files):
    (reading,) = lay_out(tmp_path, {"a.jpg": None, **files}).values()
    assert (reading.faults, reading.sample.boxes) == ({}, (BOX,))


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030", "utf-16"])
@pytest.mark.parametrize("name", ["绝缘子", "缺陷", "自爆绝缘子"])
def test_chinese_class_names(tmp_path, encoding, name):
    declared = f'<?xml version="1.0" encoding="{encoding}"?>' + voc((name, *BOX[1:]))
    files = {"杆塔 01.jpg": None, "杆塔 01.xml": declared.encode(encoding), "b.jpg": None, "b.txt": ROW}
    readings = lay_out(tmp_path, files | {"classes.txt": f"{name}\n".encode(encoding)})
    assert readings["杆塔 01.jpg"].sample.boxes[0].label == name
    if encoding == "gb18030":
        assert "not UTF-8" in readings["b.jpg"].faults["readable labels"]
    else:
        assert readings["b.jpg"].sample.boxes[0].label == name


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({}, "no label"),
        ({"a.xml": voc(BOX)[:50]}, "a.xml: it is not valid XML"),
        ({"a.xml": voc(BOX, size=(120, 160))}, "drawn at 120x160"),
        ({"a.xml": voc(("insulator", 300, 20, 400, 70))}, "mostly outside"),
        ({"a.xml": voc(("insulator", "nan", 20, 40, 70))}, "no number"),
        ({"a.xml": voc(("insulator", 9, 9, 9, 9))}, "none of its boxes"),
        ({"a.xml": '<!DOCTYPE a [<!ENTITY e "x">]>' + voc(("&e;", 1, 1, 9, 9))}, "entities"),
        ({"a.xml": "<annotation>" + "<a>" * 5000}, "not valid XML"),
        ({"a.json": "[" * 100_000}, "nested too deeply"),
        ({"a.txt": ROW}, "names its classes"),
        ({"a.txt": "7" + ROW[1:], "classes.txt": "insulator"}, "class 7"),
        ({"a.txt": "0 70 45 80 50", "classes.txt": "insulator"}, "in pixels"),
        ({"a.txt": f"{XYWH} 0.83 1", **CLASSES}, "line 1 could be a polygon, or a box with a confidence and a track"),
        ({"a.txt": f"{OUTLINE} 0.83 1", **CLASSES}, "could be a polygon, or a polygon with a confidence and a track"),
        ({"a.txt": f"{XYWH} .3 .3 .6 .5", **CLASSES}, "or a box with keypoints; give `kpt_shape`"),
        ({"a.txt": f"{XYWH} -0.4", **CLASSES}, "four corners, not an angle"),
        ({"a.txt": f"0 0.9{XYWH[1:]}", **CLASSES}, "nor a box inside the photo"),
        ({"a.txt": f"{OUTLINE}\n{ORIENTED}\n{OUTLINE} .5", **CLASSES}, "line 3 has 8 numbers"),
        ({"a.txt": OUTLINE, "data.yaml": "{names: [insulator], kpt_shape: [2, 3]}"}, "`kpt_shape` asks for 11"),
        ({"a.txt": OUTLINE, "data.yaml": "{names: [insulator], kpt_shape: 17}"}, "data.yaml: `kpt_shape` is 17"),
        ({"a.xml": voc(BOX).replace("</name>", "</name><difficult>maybe</difficult>")}, "should be 0 or 1"),
        ({"a.txt": ROW, "classes.txt": "insulator", "data.yaml": "names: [defect]"}, "differently"),
        ({"a.xml": voc(BOX), "a.json": labelme(("defect", *BOX[1:]))}, "disagree"),
        ({"all.json": '{"images": [], "annotations": ['}, "all.json: it is not valid JSON"),
        ({"all.json": coco(name="../a.jpg")}, "no label"),
        ({"a.png": None, "a.xml": voc(BOX)}, "could label a.jpg or a.png"),
    ],
)
def test_what_has_no_single_meaning_is_a_fault_with_its_cause(tmp_path, files, says):
    assert says in "".join(lay_out(tmp_path, {"a.jpg": None, **files})["a.jpg"].faults.values())


def test_the_other_files_of_a_folder_settle_a_doubtful_row(tmp_path):
    files = {"a.txt": "0 .5 .5 .6 .5 .55 1", "b.txt": OUTLINE, "c.txt": ORIENTED, **CLASSES}
    readings = lay_out(tmp_path, dict.fromkeys(("a.jpg", "b.jpg", "c.jpg")) | files)
    assert readings["a.jpg"].sample.boxes == (("insulator", 80, 60, 96, 120),)


def test_a_label_file_past_the_limit_is_not_parsed(tmp_path):
    assert (
        "16 MiB" in lay_out(tmp_path, {"a.jpg": None, "a.xml": b" " * 2**24 + b"x"})["a.jpg"].faults["readable labels"]
    )


def test_an_empty_label_is_background(tmp_path):
    readings = lay_out(tmp_path, {"a.jpg": None, "a.txt": "", "b.jpg": None, "b.xml": voc()})
    assert [(reading.faults, reading.sample.boxes) for reading in readings.values()] == [({}, ())] * 2


def test_files_of_one_class_each_add_up(tmp_path):
    defect = ("defect", 60, 30, 80, 50)
    files = {"images/a.jpg": None, "labels/insulator/a.xml": voc(BOX), "labels/defect/a.xml": voc(defect)}
    assert lay_out(tmp_path, files)["images/a.jpg"].sample.boxes == (defect, BOX)


@pytest.mark.parametrize(("photo", "label"), [("{}/a.jpg", "{}/a.xml"), ("images/{}/a.jpg", "labels/{}/a.xml")])
def test_a_label_never_strays_to_another_flight(tmp_path, photo, label):
    other = ("insulator", 50, 40, 140, 100)
    files = {photo.format(flight): None for flight in ("one", "two", "three")}
    readings = lay_out(tmp_path, files | {label.format("one"): voc(BOX), label.format("two"): voc(other)})
    assert [readings[name].sample.boxes for name in files] == [(BOX,), (other,), ()]
    assert "labelled" in readings[photo.format("three")].faults


def test_links_out_of_the_delivery_are_not_followed(tmp_path):
    inside = save(tmp_path / "delivery/a.jpg").parent
    (inside / "a.xml").symlink_to(write(tmp_path / "a.xml", voc(BOX)))
    (inside / "b.jpg").symlink_to(save(tmp_path / "elsewhere/b.jpg"))
    (inside / "more").symlink_to(tmp_path / "elsewhere")
    assert {name: list(r.faults) for name, r in read(inside).items()} == {"a.jpg": ["labelled"], "b.jpg": ["decodable"]}


@seeded
@given(
    corner=st.tuples(st.integers(0, 100), st.integers(0, 70)),
    sides=st.tuples(st.integers(3, 60), st.integers(3, 50)),
    orientation=st.sampled_from([1, *STORED]),
    as_stored=st.booleans(),
    form=st.sampled_from(["voc", "coco", "labelme", "yolo"]),
)
def test_boxes_survive_every_format_and_orientation(corner, sides, orientation, as_stored, form):
    upright = (*corner, corner[0] + sides[0], corner[1] + sides[1])
    mask = Image.new("L", (160, 120))
    mask.paste(255, upright)
    stored = mask.transpose(STORED[orientation]) if orientation > 1 else mask
    drawn = stored if as_stored and orientation > 4 and form != "yolo" else mask
    box, (x0, y0, x1, y1) = ("insulator", *drawn.getbbox()), upright
    row = np.array([(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0]) / [160, 120, 160, 120]
    files = {
        "voc": {"a.xml": voc(box, size=drawn.size)},
        "coco": {"all.json": coco(box, size=drawn.size)},
        "labelme": {"a.json": labelme(box, drawn.size)},
        "yolo": {"a.txt": "0 " + " ".join(map(str, row)), "classes.txt": "insulator"},
    }[form]
    with tempfile.TemporaryDirectory() as folder:
        save(Path(folder, "a.jpg"), stored, exif=exif(orientation))
        assert lay_out(Path(folder), files)["a.jpg"].sample.boxes == (("insulator", *upright),)


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["id", "name", "label", "points"]), inner)
    ),
    max_leaves=8,
)
GOOD = {"a.xml": voc(BOX), "a.txt": ROW, "data.yaml": "names: {0: insulator}", "labels.csv": "file,type\na.jpg,V"}


@st.composite
def damaged(draw):
    if draw(st.booleans()):
        document = draw(st.sampled_from([coco, labelme]))()
        part = document[key := draw(st.sampled_from(sorted(document)))]
        owner = part[0] if isinstance(part, list) and draw(st.booleans()) else document
        owner[key if owner is document else draw(st.sampled_from(sorted(owner)))] = draw(ANY_JSON)
        return "a.json", document
    name = draw(st.sampled_from([*GOOD, "a.json", "labels.xlsx"]))
    good = GOOD.get(name, "").encode()
    cut = draw(st.integers(0, len(good)))
    return name, good[:cut] + draw(st.binary(max_size=30)) + good[cut + draw(st.integers(0, 9)) :]


@settings(seeded, max_examples=400)
@given(damaged())
def test_any_bytes_give_a_reading_or_a_reason(file):
    with tempfile.TemporaryDirectory() as folder:
        save(Path(folder, "a.jpg"), Image.new("RGB", (160, 120)))
        reading = lay_out(Path(folder), {"a.txt": ROW, "data.yaml": GOOD["data.yaml"], file[0]: file[1]})["a.jpg"]
    if reading.faults:
        assert all(reading.faults.values())
    else:
        # Only a label file that was emptied of its boxes may make the photo background.
        assert reading.sample.boxes or file[0] == "a.txt"
    assert all(0 <= box.x0 < box.x1 <= 160 and 0 <= box.y0 < box.y1 <= 120 for box in reading.sample.boxes)
