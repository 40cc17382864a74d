"""Files that hold labels: VOC, YOLO, COCO, LabelMe, sheets, the manifest and the archive of label files."""

__all__ = [
    "annotations",
    "coco",
    "label_archives",
    "labelme",
    "manifest",
    "placing",
    "sheets",
    "voc",
    "yolo",
    "yolo_rows",
]
