"""What the ledger's entries say.

A field added later needs a default, so that old entries still open. A new kind of entry, or a field that an older
reader must not overlook, raises FORMAT and gives that number to the entries that need it.
"""

from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict

FORMAT = 1
"""The newest format of entry that this code reads."""
CHECKS = 2
"""The revision of intake's checks. Data that an earlier one let in is checked again."""
Metrics = dict[str, float | None]
JUDGED_GROUPS = 10
"""A slice with fewer groups is shown as too few to judge."""


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, protected_namespaces=())


class Record(Value):
    """The body of a ledger entry."""

    kind: ClassVar[str]
    format: int = 1
    """The oldest format whose readers understand this entry."""


class Creation(Record):
    kind = "founding"
    workspace: str


class SuiteRun(Value):
    """A validation by Great Expectations. The store has the suite as it was, and the result, under these digests."""

    suite: str
    suite_sha256: str
    result_sha256: str
    checked: int
    met: int
    """How many of the suite's expectations."""


class DataChange(Record):
    """A new version of a model's data. `manifest`, `positions` and `report` are digests in the store."""

    kind = "data"
    action: Literal["ingest", "withdraw", "erase", "split"]
    summary: str
    batch: str | None = None
    reason: str | None = None
    report: str | None = None
    photos: tuple[str, ...] = ()
    """Those withdrawn or erased."""
    changed: int = 0
    """How many samples an ingest added or relabelled."""
    manifest: str
    positions: str
    data_version: str
    splits: dict[str, str]
    counts: dict[str, int]
    checks: int = 1
    """The revision of intake's checks that all of this data has passed."""
    suite_run: SuiteRun | None = None
    """That of an ingest's delivery."""


class StageRecord(Value):
    """One training stage of a registered version."""

    name: str
    settings: dict[str, Any]
    code: str
    inputs: dict[str, str]
    outputs: dict[str, str]
    """DVC's hashes, by path."""
    cached: bool
    seconds: float


class TrialRecord(Value):
    """One tuning trial. Only a complete one has a score."""

    number: int
    values: dict[str, float]
    state: str
    score: float | None
    full_score: float | None = None
    """Its values' score with all the steps, if the study had to confirm its winner."""


class TuningRecord(Value):
    """The study that chose a version's hyperparameters."""

    study: str
    winner: int
    trials: tuple[TrialRecord, ...]
    earlier_trials: int = 0
    """How many trials of earlier studies it started from."""
    importance: dict[str, float] = {}
    """The share of the scores' differences that each hyperparameter explains."""
    plots: dict[str, str] = {}
    """The digests in the store of PNG files, by name."""
    authors: tuple[str, ...] = ()
    """Who ran its trials."""


class Registration(Record):
    """A new version of a model, with all that made it."""

    kind = "registration"
    version: int
    recipe: str
    preset: str
    seed: int
    flags: dict[str, Any]
    model_sha256: str
    weights_sha256: str
    spec: dict[str, Any]
    pretrained: dict[str, str]
    kinds: tuple[str, ...]
    """The kinds of picture that it learnt from."""
    photo_side: int
    """The usual longer side of those pictures."""
    data_entry: int
    data_version: str
    commit: str
    uncommitted: tuple[str, ...]
    """Settings files that had changes when the run started. The run committed them, in its starter's name."""
    authors: tuple[str, ...]
    stages: tuple[StageRecord, ...]
    tuning: TuningRecord | None
    validation: dict[str, Metrics]
    """Of every recipe that was trained."""
    libraries: dict[str, str]
    machine: dict[str, str]
    prefect_run: str
    mlflow_run: str
    suite_run: SuiteRun | None = None
    """That of the whole data set."""


class Gate(Value):
    """The result of one gate."""

    name: str
    passed: bool
    reason: str
    value: float | None = None
    bound: float | None = None
    interval: tuple[float, float] | None = None


class Slice(Value):
    """A model's metrics on one part of the test set."""

    name: str
    samples: int
    groups: int
    metrics: Metrics
    champion: float | None = None
    """The champion's primary metric on the same photos."""


class Comparison(Value):
    """A candidate's primary metric less another version's, on the same test photos."""

    version: int
    verdict: Literal["better", "no worse", "inconclusive", "worse"]
    difference: float | None
    interval: tuple[float, float] | None
    left_out: int
    """Test photos that trained that version."""
    rows: str


class GateReport(Record):
    """All gates of a version, with the test set, the policy and the champion that they hold for."""

    kind = "gate"
    version: int
    model_sha256: str
    passed: bool
    gates: tuple[Gate, ...]
    metrics: Metrics
    slices: tuple[Slice, ...]
    comparison: Comparison | None
    rows: str
    """The digest of the score rows in the store."""
    graph: str | None = None
    """The digest in the store of the model as ONNX, if that gives the same outputs."""
    data_entry: int
    test: str
    policy: dict[str, Any]
    champion: int | None
    commit: str
    authors: tuple[str, ...]


class Decision(Record):
    """An approval, a rejection or a rollback."""

    kind = "decision"
    action: Literal["approve", "reject", "rollback"]
    version: int | None
    """For a rollback, the version that becomes champion."""
    reason: str
    model_sha256: str | None
    gate_report: str | None
    champion: int | None
    """The one that stood when this was decided."""
    self_approved: bool = False
    awaits_more: bool = False
    """An approval that the policy does not yet count as enough."""
    commit: str | None = None
    """For a self-approval, the commit whose policy allowed it."""


class ReviewerChange(Record):
    """A reviewer's key was enrolled or removed, or replaced all others."""

    kind = "reviewer"
    action: Literal["add", "remove", "recover"]
    reviewer: str
    key: str | None
    reason: str


class Bundling(Record):
    """An audit bundle was written, whose listing of files has this digest."""

    kind = "bundle"
    version: int
    listing: str


class ModelUse(Record):
    """Models left the workspace, or made findings."""

    kind = "use"
    action: Literal["inspect", "export"]
    name: str
    """Of the flight, or of the folder exported to."""
    models: dict[str, int]
    results: str
    """The digest of the findings' table, or of the ONNX file."""
    proposals: str | None = None
    """The digest in the store of the labels that an inspection proposed."""


class Scheduling(Record):
    """The current schedule. Its actor is an author of every model that it makes."""

    kind = "schedule"
    cron: str | None = None
    timezone: str = "UTC"
    watch: bool = False
    every: int = 300
    quiet: int = 120
    enough: int = 50
    block: str | None = None
    """The Prefect block that takes notices. A webhook's address is a secret, and is never here."""


class MirrorRepair(Record):
    """MLflow's aliases were found to differ from the ledger, and were set right."""

    kind = "mirror"
    found: tuple[str, ...]


KINDS: dict[str, type[Record]] = {kind.kind: kind for kind in Record.__subclasses__()}


def suite_files(record: DataChange | Registration) -> list[str]:
    """Return the digests of the suite and the result of an entry's validation, if it had one."""
    return [record.suite_run.suite_sha256, record.suite_run.result_sha256] if record.suite_run else []
