"""MLflow runs that are written while the work goes on. An MLflow that fails never stops that work."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from mlflow.entities import Metric
from mlflow.system_metrics.system_metrics_monitor import SystemMetricsMonitor

from tasks.core.errors import ServiceError
from tasks.core.progress import warn
from tasks.core.workspace import Workspace
from tasks.registry.client import connect, failures_of
from tasks.registry.runs import RunLog, metric_key, now, start_run
from tasks.settings.models import Model

SEND_SECONDS = 5


class LiveRun:
    """A thread sends its curves and the system's metrics. Points that could not be sent wait for the next time."""

    def __init__(
        self,
        workspace: Workspace,
        model: Model,
        name: str,
        tags: Mapping[str, str],
        parameters: Mapping[str, Any],
        parent: str | None = None,
    ) -> None:
        self.log: RunLog | None = None
        """It is None unless MLflow has the run, and after `end` all of it."""
        self._waiting: deque[Metric] = deque()
        self._last_steps: dict[str, int] = {}
        self._ending = threading.Event()
        self._sender = threading.Thread(target=self._keep_sending, daemon=True)
        try:
            with connect(workspace) as client:
                log = start_run(client, workspace, model, name, tags, parent)
                log.parameters(parameters)
        except ServiceError as error:
            warn(f"MLflow cannot follow {name}, which goes on without it. {error}")
            return
        self.log = log
        self._sender.start()

    def point(self, stage: str, curve: str, step: int, value: float) -> None:
        """Add a point to a stage's curve, unless the curve has come so far already."""
        key = f"{stage}/{metric_key(curve)}"
        if self.log and step > self._last_steps.get(key, -1):
            self._last_steps[key] = step
            self._waiting.append(Metric(key, value, now(), step))

    def curves(self, stage: str, curves: Iterable[tuple[str, Iterable[tuple[int, float]]]]) -> None:
        """Add the curves of a stage that came from a cache or from another host."""
        for curve, points in curves:
            for step, value in points:
                self.point(stage, curve, step, value)

    def write(self, writer: Callable[[RunLog], None]) -> None:
        """Write to the run now, if MLflow answers. The caller writes it again at the end."""
        if self.log:
            with suppress(ServiceError), failures_of(self.log.client.tracking_uri):
                writer(self.log)

    def _send(self, log: RunLog) -> None:
        points = [self._waiting[index] for index in range(len(self._waiting))]
        with failures_of(log.client.tracking_uri):
            log.client.log_batch(log.id, metrics=points)
        for _ in points:
            self._waiting.popleft()

    def _keep_sending(self) -> None:
        """MLflow's own thread for system metrics gives a short run none, and ends for good at its first failure."""
        log = self.log
        assert log
        monitor = SystemMetricsMonitor(log.id, tracking_uri=log.client.tracking_uri)
        step = 0
        is_last = False
        while not is_last:
            is_last = self._ending.wait(SEND_SECONDS)
            monitor.collect_metrics()
            measured = monitor.aggregate_metrics()
            self._waiting.extend(Metric(f"system/{name}", value, now(), step) for name, value in measured.items())
            for part in monitor.monitors:
                part.clear_metrics()
            step += 1
            with suppress(ServiceError):
                self._send(log)

    def end(self, status: str = "FINISHED", last_words: Callable[[RunLog], None] = lambda log: None) -> None:
        """Send what waits, let `last_words` write to the run, and end it. A second call does nothing."""
        if not self.log or self._ending.is_set():
            return
        self._ending.set()
        self._sender.join()
        try:
            self._send(self.log)
            with failures_of(self.log.client.tracking_uri):
                last_words(self.log)
                self.log.client.set_terminated(self.log.id, status)
        except ServiceError as error:
            warn(f"MLflow lacks the end of a run. {error}")
            self.log = None

    def end_with(self, error: BaseException) -> None:
        """End the run as FAILED for an error, and as KILLED for Ctrl-C or a signal."""
        cause = str(error) or type(error).__name__
        self.end("FAILED" if isinstance(error, Exception) else "KILLED", lambda log: log.describe(cause))

    @contextmanager
    def ending_on_error(self) -> Iterator[LiveRun]:
        """End the run with whatever the block raises."""
        try:
            yield self
        except BaseException as error:
            self.end_with(error)
            raise
