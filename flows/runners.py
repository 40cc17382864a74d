"""Where jobs run: on Ray if `RAY_ADDRESS` names a cluster, and else in this process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from tasks.core.errors import NEEDS_EXTRA, UsageError
from tasks.core.jobs import LOCAL, Runner


def ray_address() -> str:
    address = os.environ.get("RAY_ADDRESS", "")
    if address and not find_spec("prefect_ray"):
        raise UsageError(NEEDS_EXTRA.format("The cluster that RAY_ADDRESS names", "ray"))
    return address


@contextmanager
def job_runner() -> Iterator[Runner]:
    address = ray_address()
    if not address:
        yield LOCAL
        return
    from flows.cluster import Cluster

    with Cluster(address) as cluster:
        yield cluster
