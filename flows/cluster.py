"""Jobs as Prefect tasks on Ray. Ray runs a job again elsewhere if its node dies."""

import logging
import os
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, chdir
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from tasks.families import family_named
from tasks.settings.code import handling_digest

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
# Left alone, Ray tries a wrong address for a quarter of an hour.
os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "1")
os.environ.setdefault("RAY_py_gcs_connect_timeout_s", "10")

import ray
from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect_ray.context import remote_options
from prefect_ray.task_runners import RayTaskRunner

from tasks.core.errors import ServiceError
from tasks.core.jobs import Files, Job, Runner, read_files, write_files
from tasks.core.progress import say

MOST_CORES = 4
"""Of one job. More cores do more as further jobs."""
NODE_FAILURES = 5


def code_of(job: Job[Any]) -> list[str]:
    """Return the digests of the code that a job runs."""
    return [handling_digest(family_named(name)) for name in job.families]


def run_on_node[Result](job: Job[Result], inputs: Mapping[str, Files], code: list[str]) -> tuple[Result, Files]:
    """Run a job on a node, in a temporary folder. Return its result and the files that it wrote."""
    if code_of(job) != code:
        raise ServiceError("A Ray node has other versions of Linewarden or its libraries. Install the same on all.")
    with tempfile.TemporaryDirectory() as scratch:
        places = {name: Path(scratch, str(number)) for number, name in enumerate(job.inputs)}
        for name, files in inputs.items():
            write_files(places[name], files)
        out = Path(scratch, "out")
        return job.work(places, out), read_files(out)


class Payload:
    """A job with its files. It is a plain class, so that Prefect does not walk through it."""

    def __init__(self, job: Job[Any], inputs: dict[str, Any]) -> None:
        self.job = job
        self.inputs = inputs
        self.code = code_of(job)


@task(name="job", cache_policy=NO_CACHE, persist_result=False)
def run_job(payload: Payload) -> Any:
    inputs = {name: ray.get(stored) for name, stored in payload.inputs.items()}
    return JobOutput(*run_on_node(payload.job, inputs, payload.code))


class JobOutput:
    def __init__(self, result: Any, files: Files) -> None:
        self.result = result
        self.files = files


class Cluster(Runner):
    """Runs jobs on Ray. It connects when the first job comes, so a retrain with no trials to run needs no cluster."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._open = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    @cached_property
    def _tasks(self) -> RayTaskRunner[Any]:
        try:
            # Ray puts the working folder on its nodes' import path, where a user's `tasks.py` would stand in for ours.
            with tempfile.TemporaryDirectory() as empty, chdir(empty):
                ray.init(self._address, namespace="prefect", log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError) as error:
            raise ServiceError(f"The Ray cluster that RAY_ADDRESS names does not answer: {error}") from None
        self._open.callback(ray.shutdown)
        return self._open.enter_context(RayTaskRunner())

    @cached_property
    def _share(self) -> tuple[dict[str, int], int]:
        """What one job takes, which is a GPU if the cluster has any; and how many such there are."""
        assert self._tasks
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        counts = [int(node["CPU"]) for node in nodes if node.get("CPU")]
        gpus = int(sum(node.get("GPU", 0) for node in nodes))
        if gpus:
            cores = min(node.get("CPU", 0) // node["GPU"] for node in nodes if node.get("GPU"))
            share = {"num_gpus": 1, "num_cpus": int(min(cores, MOST_CORES))}
            places = gpus
        elif counts:
            cores = min(*counts, MOST_CORES)
            share = {"num_cpus": cores}
            places = sum(count // cores for count in counts)
        else:
            raise ServiceError("The Ray cluster has no node with a core or a GPU.")
        say(f"Ray runs {places} at once, on {'GPUs' if gpus else 'CPUs'}.")
        return share, places

    @property
    def width(self) -> int:  # type: ignore[override]
        return self._share[1]

    def run[Result](self, jobs: Iterable[Job[Result]]) -> Iterator[Result]:
        stored: dict[Path, Any] = {}
        begun: deque[tuple[Path, Any]] = deque()
        for job in jobs:
            # `max_calls` keeps a GPU's worker, with its loaded model, for the next job.
            with remote_options(**self._share[0], max_retries=NODE_FAILURES, max_calls=0):
                stored |= {path: ray.put(read_files(path)) for path in set(job.inputs.values()) - stored.keys()}
                payload = Payload(job, {name: stored[path] for name, path in job.inputs.items()})
                begun.append((job.out, self._tasks.submit(run_job, {"payload": payload})))
            if len(begun) >= 2 * self.width:
                yield _received(*begun.popleft())
        while begun:
            yield _received(*begun.popleft())


def _received(out: Path, future: Any) -> Any:
    try:
        returned = future.result()
    except ray.exceptions.RayError as error:
        raise ServiceError(f"Ray could not finish the work: {str(error).strip().splitlines()[-1]}") from error
    write_files(out, returned.files)
    return returned.result
