"""Takes one photo through whatever champions there are, each after those whose results it needs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from itertools import repeat
from operator import sub

from tasks.core.errors import UsageError
from tasks.domain.findings import Detection, NotAssessed, Observation, Scene
from tasks.domain.photos import Photo
from tasks.domain.samples import Box
from tasks.family import Family
from tasks.inference.pipeline import Pipeline, Result
from tasks.inspection.results import Assessment
from tasks.ledger.records import Registration
from tasks.settings.models import Model, model_named


@dataclass(frozen=True)
class Champion:
    """What an inspection knows of a champion before it is loaded."""

    model: Model
    registration: Registration
    fault_classes: list[str]


def skipped(why: str) -> Assessment:
    """Return the result of a model that did not look at a photo."""
    return Assessment(outcome="not assessed", why=why)


def running_order(names: Sequence[str]) -> list[str]:
    """Return the models so that each comes after those that it needs. Needs that form a circle are a UsageError."""
    families = {name: model_named(name).family for name in names}
    needs = {name: [other for other in names if families[other].name in families[name].needs] for name in names}
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        raise UsageError(f"These families need each other's results: {', '.join(error.args[1])}.") from error


def _has_finding(observed: Observation) -> bool:
    return bool(observed.finding) or any(detection.fault for detection in observed.detections)


def _assessment(champion: Champion, observed: Observation) -> Assessment:
    threshold = champion.registration.spec.get("threshold", 0)
    gaps = map(sub, observed.scores, observed.thresholds or repeat(threshold), strict=False)
    return Assessment(
        outcome="not assessed" if observed.not_assessed else "finding" if _has_finding(observed) else "clear",
        why=observed.not_assessed or observed.finding,
        version=champion.registration.version,
        model_sha256=champion.registration.model_sha256,
        seen=list(observed.detections),
        certainty=min(map(abs, gaps), default=threshold),
        finds_faults=champion.model.family.finds_faults,
    )


def _observe(family: Family, scene: Scene, regions: Sequence[Box], result: Result) -> Observation:
    """A finding in a crop that the model knows stands, whatever the photo's other crops show."""
    if all(result.declined):
        raise NotAssessed(result.why)
    observed = family.observe(scene, result.known(regions), result.known(result.predictions))
    if _has_finding(observed):
        return observed
    return replace(observed, not_assessed=result.why) if any(result.declined) else observed


def with_cleaned(family: Family, original: Assessment, cleaned: Assessment) -> Assessment:
    """Return the result for a photo that was cleaned. Cleaning may show more faults, but it hides none."""
    if cleaned.outcome == "not assessed":
        return original
    if original.outcome != "finding":
        return cleaned.model_copy(update={"on_cleaned_photo": True})
    faults = [new for new in cleaned.seen if new.fault]
    further = [new for new in faults if not any(family.same_thing(new, old) for old in original.seen)]
    return original.model_copy(update={"seen": [*original.seen, *further], "on_cleaned_photo": bool(further)})


@dataclass(frozen=True)
class Champions:
    """The models of an inspection, loaded."""

    champions: Mapping[str, Champion | None]
    """In running order. A model with no champion is reported as that."""
    pipelines: Mapping[str, Pipeline]

    def _run(self, champion: Champion, scene: Scene) -> tuple[Assessment, Photo]:
        family = champion.model.family
        pipeline = self.pipelines[champion.model.name]
        photo = scene.photo
        declined = pipeline.other_camera(photo.kind, photo.sensor)
        if not declined and family.changes_photos:
            # Asked first, since cleaning a photo takes far longer.
            (declined,) = pipeline.unfamiliar([photo.pixels])
        if declined:
            return skipped(declined), photo
        try:
            regions = family.regions(scene)
            observed = _observe(family, scene, regions, pipeline.predict(photo, regions))
            assessment = _assessment(champion, observed)
            photo = photo if observed.changed is None else photo.with_pixels(observed.changed)
        except NotAssessed as reason:
            assessment = skipped(str(reason))
        return assessment.model_copy(update={"reads_boxes": family.reads_crops}), photo

    def assess(self, original: Photo, boxes: Sequence[Box], box_error: str) -> tuple[dict[str, Assessment], Photo]:
        """Return each model's result, the last to run first, and the photo as it was last changed.

        `boxes` lay beside the photo, and `box_error` says why their files could not be used.
        """
        results: dict[str, Assessment] = {}
        detections: dict[str, list[Detection]] = defaultdict(list)
        changed: dict[str, Photo] = {}
        for name, champion in self.champions.items():
            if not champion:
                results[name] = skipped("no champion")
                continue
            family = champion.model.family
            photo = [original, *(changed[other] for other in changed if other in family.needs)][-1]
            earlier = {other: detections[other] for other in family.needs}
            scene = Scene(original, boxes, box_error, earlier, champion.fault_classes, champion.registration.spec)
            results[name], after = self._run(champion, replace(scene, photo=photo))
            if photo is not original:
                results[name] = with_cleaned(family, self._run(champion, scene)[0], results[name])
            detections[family.name] += results[name].seen
            if after is not photo:
                changed[family.name] = after
        return dict(reversed(results.items())), [original, *changed.values()][-1]
