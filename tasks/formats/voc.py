"""Pascal VOC. The file's own name says which photo it labels: `<filename>` is often stale."""

from pathlib import Path

from lxml import etree

from tasks.core.documents import DocumentError, read_bytes
from tasks.domain.samples import DIFFICULT, Box
from tasks.formats.annotations import Annotations, class_text, declared_size, flag, flagged_annotations, number


def read_voc(path: Path) -> Annotations | None:
    """Return a VOC file's boxes, or None for XML of another kind. A damaged file raises DocumentError."""
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(read_bytes(path).lstrip(b" \t\r\n"), parser)
    except etree.XMLSyntaxError as error:
        raise DocumentError(f"it is not valid XML, or not in the encoding that it declares: {error.msg}") from error
    for element in root.iter(etree.Element):
        element.tag = element.tag.rpartition("}")[2].rpartition(":")[2].lower()
    if root.tag != "annotation":
        return None
    if next(root.iter(etree.Entity), None) is not None:
        raise DocumentError("it uses XML entities, which are not expanded")
    boxes = []
    for found in root.iter("object"):
        label = class_text(found.findtext("name"))
        corners = (
            number(found.findtext(f"bndbox/{c}"), f"{c} of a {label} box") for c in ("xmin", "ymin", "xmax", "ymax")
        )
        boxes.append((Box(label, *corners), flag(found.findtext("difficult"), f"<difficult> of a {label} box")))
    if not boxes and root.find(".//bndbox") is not None:
        raise DocumentError("its boxes do not lie in <object> elements")
    width, height = ((root.findtext(f"size/{side}") or "").strip() for side in ("width", "height"))
    return flagged_annotations("VOC", boxes, DIFFICULT, declared_size(width, height))
