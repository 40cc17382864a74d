"""Renders pages. Jinja escapes every value, so file names, labels and reasons stay text."""

import base64
import hashlib
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from tasks.core.store import write_whole
from tasks.core.workspace import Workspace
from tasks.datasets.report import DeliveryReport, FileReport
from tasks.domain.drawing import TRUE, jpeg, preview
from tasks.domain.photos import PhotoError, decode
from tasks.domain.samples import Box
from tasks.domain.scores import Curve
from tasks.intake.delivery import Delivery, ReadError
from tasks.ledger.records import JUDGED_GROUPS
from tasks.lineage.backward import Lineage
from tasks.settings.models import model_named

if TYPE_CHECKING:
    from tasks.lineage.review import Example, Review, Side

TEMPLATES = Path(__file__).with_name("templates")
SCRIPT = (TEMPLATES / "slider.js").read_text()
POLICY = (
    "default-src 'none'; img-src 'self' data:; style-src 'unsafe-inline'; form-action 'self'; base-uri 'none'; "
    f"script-src 'sha256-{base64.b64encode(hashlib.sha256(SCRIPT.encode()).digest()).decode()}'"
)
MOST_PICTURES = 120
MOST_POINTS = 300


def _figure(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.4f}" if abs(value) < 10 else f"{value:.2f}"
    return "–" if value is None else value


def _span(curves: Sequence[Curve | None], axis: str) -> tuple[float, float]:
    values = [value for curve in curves if curve for value in getattr(curve, axis)]
    return (0, 1) if min(values) >= 0 and max(values) <= 1 else (min(values) // 1, max(values) // 1 + 1)


def _points(curve: Curve, x_span: tuple[float, float], y_span: tuple[float, float]) -> str:
    """On a square of side 100, with y downward."""
    left, right = x_span
    bottom, top = y_span
    points = list(zip(curve.x, curve.y, strict=True))
    thinned = points[:: max(len(points) // MOST_POINTS, 1)] + points[-1:]
    return " ".join(
        f"{100 * (x - left) / (right - left):.1f},{100 * (top - y) / (top - bottom):.1f}" for x, y in thinned
    )


_jinja = Environment(loader=FileSystemLoader(TEMPLATES), autoescape=True, undefined=StrictUndefined, trim_blocks=True)
_jinja.filters.update(
    figure=_figure,
    setting=lambda value: f"{value:.4g}" if isinstance(value, float) else _figure(value),
    local=lambda time: f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M %Z}",
)
_jinja.globals.update(span=_span, points=_points, JUDGED_GROUPS=JUDGED_GROUPS, POLICY=POLICY, SCRIPT=Markup(SCRIPT))


def render(template: str, **values: Any) -> str:
    """A page that is served has a `viewer`. One without is a file, with no links or forms."""
    return _jinja.get_template(f"{template}.html").render({"viewer": None} | values)


def embedded(picture: bytes | None, kind: str = "jpeg") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}" if picture else ""


def tuning_plots(workspace: Workspace, model: Lineage) -> dict[str, str]:
    """Return the plots of a version's study, ready to embed."""
    plots = model.tuning.plots if model.tuning else {}
    return {name: embedded(workspace.store.get(stored), "png") for name, stored in plots.items()}


def save_candidate_page(workspace: Workspace, found: Review, out: Path) -> None:
    from tasks.lineage.review import picture

    def source(example: Example, side: Side) -> str:
        model = model_named(found.model.family)
        return embedded(picture(workspace, model, found.model.version, example.photo, example.part, side))

    write_whole(out, render("candidate", d=found, source=source, plots=tuning_plots(workspace, found.model)).encode())


def save_delivery_page(report: DeliveryReport, path: Path, out: Path) -> None:
    delivery = Delivery(path, partial=True)

    def source(file: FileReport) -> str:
        try:
            photo = decode(delivery.content(file.path), at_least=640)
        except PhotoError, ReadError:
            return ""
        boxes = [Box(box.label, *box.box) for box in file.boxes]
        return embedded(jpeg(preview(photo.image, (TRUE, boxes), width=photo.width)))

    shown = [*report.quarantined, *(file for file in report.files if file.status == "repaired")]
    page = render("delivery", report=report, name=path.resolve().name, shown=shown, most=MOST_PICTURES, source=source)
    write_whole(out, page.encode(errors="replace"))


def lineage_page(model: Lineage) -> bytes:
    return render("lineage", model=model, notice=model_named(model.family).family.recipes[model.recipe].notice).encode()
