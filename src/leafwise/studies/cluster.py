"""The same runs on the workers of a Dask cluster."""

import os
import pickle
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from leafwise import __version__
from leafwise.datasets.survey import Survey
from leafwise.errors import LeafwiseError, brief
from leafwise.extras import require_extra
from leafwise.parallel import core_count
from leafwise.progress import Progress
from leafwise.studies.outcome import Failure, Outcome
from leafwise.studies.plan import Run
from leafwise.studies.runner import Runner
from leafwise.training.start import needs_torch

_CONNECT_SECONDS, _POLL_SECONDS = 10, 0.2
# A worker's own. torch's random state belongs to the process, so it does one run at a time.
_RUNNER, _ONE_AT_A_TIME = Runner(), threading.Lock()


@contextmanager
def connected(address: str) -> Iterator[Any]:
    require_extra("cluster", "--cluster needs Dask.")
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise LeafwiseError(f"No Dask scheduler answers at {address}: {error}.") from error
    with client:
        yield client


def run_on_cluster(
    client: Any, runs: Sequence[Run], survey: Survey, progress: Progress
) -> Iterator[tuple[Run, Outcome | Failure]]:
    """Each run as it ends. Dask gives a lost worker's run to another."""
    # Pickled here, or Dask would walk through every field in search of futures.
    # The result of a task, and not scattered data, which would be lost with the worker that holds it.
    sent = client.submit(bytes, pickle.dumps(survey), pure=False)
    waiting, running, workers = deque(runs), dict[Any, Run](), None
    try:
        while waiting or running:
            if (now := _worker_count(client)) != workers:
                progress.note("note_workers" if (workers := now) else "note_no_workers", count=now)
            # No more than there are workers, or runs would queue on one while another stands idle.
            while waiting and len(running) < now:
                run = waiting.popleft()
                running[
                    client.submit(
                        _work, pickle.dumps(run), sent, __version__, key=f"leafwise-{run.key}-{client.id}"
                    )
                ] = run
            time.sleep(_POLL_SECONDS)
            for future in [future for future in running if future.done()]:
                with suppress(TimeoutError):  # Its worker died between finishing and handing over.
                    yield running[future], _result(future)
                    del running[future]
    finally:
        with suppress(Exception):
            client.run(_release)


def _worker_count(client: Any) -> int:
    try:
        return len(client.nthreads())
    except Exception as error:  # Dask has several ways of saying that the connection has gone.
        raise LeafwiseError(
            "Lost the Dask scheduler. Finished runs are kept: the same command goes on."
        ) from error


def _result(future: Any) -> Outcome | Failure:
    try:
        return future.result(_CONNECT_SECONDS)
    except TimeoutError:
        raise
    except Exception as error:
        return Failure(f"On the cluster: {type(error).__name__}: {brief(error)}")


def _work(packed_run: bytes, packed_survey: bytes, version: str) -> Outcome | Failure:
    if version != __version__:
        return Failure(f"A worker has leafwise {__version__}, and this computer {version}. Install the same.")
    run: Run = pickle.loads(packed_run)
    with _ONE_AT_A_TIME:
        if needs_torch(run.recipe, bool(run.start.model)):
            # Workers that share cores must not spin on them.
            os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
            from leafwise.training.device import use_threads

            use_threads(core_count())  # Dask asks for one, and sums differ with the number.
        return _RUNNER(run, pickle.loads(packed_survey))


def _release() -> None:
    if _ONE_AT_A_TIME.acquire(blocking=False):
        _RUNNER.release()
        _ONE_AT_A_TIME.release()
