"""Independent tasks on Dask: a scheduler that the user runs, or workers sent to a batch queue.

Only a task's small description and its answer pass through the scheduler. Workers read features
and save their checkpoints on storage that they share with this machine.
"""

import logging
import os
import pickle
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from threadpoolctl import threadpool_limits

from confrun.config.schema import PLAIN_WORD, Execution
from confrun.errors import InputError, RunError, some
from confrun.pipeline import tls
from confrun.pipeline.executor import Executor
from confrun.progress import Advance
from confrun.store.results import PRIVATE, Store
from confrun.threads import ONE_THREAD

try:
    import dask
    import dask_jobqueue
    import distributed
    import psutil
except ImportError as error:
    raise InputError(
        f"Running on a cluster needs {error.name}, which is not installed. In confrun's folder, "
        'run `pip install ".[cluster]"`; or use --jobs to run on this machine.'
    ) from None

CONNECT_SECONDS = 10

_QUEUES: dict[str | None, Any] = {
    "slurm": dask_jobqueue.SLURMCluster,
    "pbs": dask_jobqueue.PBSCluster,
    "sge": dask_jobqueue.SGECluster,
}
_NOT_SERVED = "127.0.0.1:0"  # Dask always opens a status port; only this machine may reach it


class DaskExecutor(Executor):
    """A connection to `address`, or else to what the `execution` section describes."""

    def __init__(
        self, execution: Execution, address: str | None, store: Store, say: Callable[[str], None]
    ) -> None:
        self._private = store.root / PRIVATE
        self._say = say
        with ExitStack() as stack:
            scheduler = address or execution.scheduler
            if scheduler is None:
                folder = self._private / "queue"
                scheduler = stack.enter_context(queue_cluster(execution, folder))
                _submit(scheduler, execution)
                say(f"Submitted {execution.queue_jobs} jobs. Their logs are in {folder}.")
            self._client = stack.enter_context(_connect(scheduler))
            self._started = stack.pop_all()

    def map(self, function: Callable[[Any], Any], tasks: Sequence[Any], advance: Advance) -> list:
        # As bytes, a task is opaque to Dask, which would take a tuple for a call of its own.
        calls = [pickle.dumps((function, task)) for task in tasks]
        results: list[Any] = [None] * len(calls)
        try:
            if not self._client.nthreads():
                self._say("Waiting for the first worker.")
            futures = self._client.map(
                _run_task, calls, pure=False, private=self._private, release=version("confrun")
            )
            positions = {future.key: position for position, future in enumerate(futures)}
            for batch in distributed.as_completed(futures, loop=self._client.loop).batches():
                for future, result in zip(batch, self._client.gather(batch), strict=True):
                    results[positions[future.key]], error = result
                    if error is not None:
                        raise error
                    future.release()
                advance(len(batch))
        except distributed.KilledWorker:
            raise RunError(
                "One task killed every worker that tried it, most likely for lack of memory. "
                "Finished work is kept: give the workers more, then run the same command again."
            ) from None
        except (CancelledError, distributed.comm.CommClosedError):
            raise RunError(
                "The connection to the scheduler was lost. Finished work is kept: run the same "
                "command again once it is back."
            ) from None
        except ModuleNotFoundError as error:
            raise InputError(
                f"A worker cannot import {error.name}. Start the workers in the Python environment "
                "that confrun runs in."
            ) from None
        return results

    def close(self) -> None:
        self._started.close()


@contextmanager
def queue_cluster(execution: Execution, folder: Path) -> Iterator[Any]:
    """Run a scheduler for queued workers, submitting nothing yet; their logs go to `folder`."""
    if not re.fullmatch(PLAIN_WORD, str(folder)):
        raise InputError(
            f"{folder}: this path goes into a job script, which would misread its blanks or "
            "signs. Choose an `output` of letters, digits, and . _ - only."
        )
    if execution.interface not in (interfaces := psutil.net_if_addrs()):
        raise InputError(
            f"execution.interface: this machine has no {execution.interface}. "
            f"It has {some(interfaces, 10)}."
        )
    folder.mkdir(parents=True, exist_ok=True)
    with _key_for_one_run(folder) as security, _start(execution, folder, security) as cluster:
        yield cluster


@contextmanager
def _key_for_one_run(folder: Path) -> Iterator[distributed.Security]:
    """Whoever can reach a scheduler can run code in its workers, so admit only a key's holders."""
    security = distributed.Security.temporary()
    with TemporaryDirectory(prefix="key-", dir=folder) as secret:  # only its owner can enter it
        for part in ("tls_ca_file", "tls_worker_cert", "tls_worker_key"):
            Path(secret, part).write_text(getattr(security, part))
            setattr(security, part, str(Path(secret, part)))
        yield security


def _start(execution: Execution, folder: Path, security: distributed.Security) -> Any:
    return _QUEUES[execution.cluster](
        job_name="confrun",
        cores=execution.cores,
        processes=execution.cores,
        memory=execution.memory,
        walltime=execution.walltime,
        queue=execution.queue,
        **{"project" if execution.cluster == "sge" else "account": execution.account},
        job_extra_directives=list(execution.directives),
        python=shlex.quote(sys.executable),
        interface=execution.interface,
        # Dask would count mapped feature files as a worker's own memory, and pause or kill it.
        worker_extra_args=[
            *("--memory-limit", "0", "--no-dashboard", "--dashboard-address", _NOT_SERVED),
            *("--preload", tls.__name__, "--preload-nanny", tls.__name__),
        ],
        scheduler_options={"dashboard": False, "dashboard_address": _NOT_SERVED},
        security=security,
        log_directory=str(folder),
        silence_logs=logging.CRITICAL,
    )


def _submit(cluster: Any, execution: Execution) -> None:
    """Queue the jobs, and queue another whenever one runs out of time."""

    async def refusal() -> str | None:
        """Submit one job from inside Dask's loop; from outside, an error would only be logged."""
        try:
            cluster.scale(jobs=1)
            await cluster
        except RuntimeError as error:
            return str(error).rpartition("stderr:")[2].strip()
        return None

    if execution.cores > 1:
        cluster.scheduler.add_plugin(_EndedJobs(cluster))
    command = cluster.job_cls.submit_command
    if shutil.which(command) is None:
        raise InputError(
            f"execution.cluster: this machine has no `{command}`. Run confrun where jobs are "
            "submitted, or use --jobs to run on this machine."
        )
    if (reason := cluster.sync(refusal)) is not None:
        raise InputError(f"execution: `{command}` refused the job: {reason}")
    cluster.scale(jobs=execution.queue_jobs)
    cluster.adapt(minimum_jobs=execution.queue_jobs, maximum_jobs=execution.queue_jobs)


class _EndedJobs(distributed.SchedulerPlugin):
    """Drops a job whose workers have all gone, so that `adapt` queues another.

    Dask does so only for a job that has its worker's name. Several are `<job>-0`, `<job>-1`, ...
    """

    def __init__(self, cluster: Any) -> None:
        self._cluster = cluster
        self._job_of: dict[str, str] = {}

    def add_worker(self, scheduler: Any, worker: str) -> None:
        self._job_of[worker] = str(scheduler.workers[worker].name).rpartition("-")[0]

    def remove_worker(self, scheduler: Any, worker: str, **details: Any) -> None:
        name = self._job_of.pop(worker, "")
        if job := self._cluster.workers.get(name):
            # A job that lives on restarts its workers within this time.
            wait = dask.config.get("distributed.deploy.lost-worker-timeout")
            scheduler.loop.call_later(dask.utils.parse_timedelta(wait), self._drop, name, job)

    async def _drop(self, name: str, job: Any) -> None:
        """By now the name may be that of the job's successor, which waits in the queue."""
        if self._cluster.workers.get(name) is job and name not in self._job_of.values():
            await self._cluster.scale_down([name])


def _connect(scheduler: Any) -> distributed.Client:
    try:
        return distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler} ({error}). Check the address, or use "
            "--jobs to run on this machine."
        ) from None


def _run_task(call: bytes, private: Path, release: str) -> tuple[Any, Exception | None]:
    """Run one task on a worker, which must be able to give this machine's numbers."""
    if version("confrun") != release:
        return None, InputError(
            f"A worker has confrun {version('confrun')}, and this is {release}. Start the workers "
            "in the Python environment that confrun runs in."
        )
    if not private.is_dir():
        return None, InputError(
            f"A worker cannot see {private.parent}. Put the inputs and `output` on storage that "
            "every node mounts at the same path."
        )
    # For good, not for the task: one of a worker's threads must not lift another's limit.
    os.environ.update(ONE_THREAD)
    threadpool_limits(1)
    function, task = pickle.loads(call)
    try:
        return function(task), None
    except InputError as error:  # raised here, it would fill the worker's log with a traceback
        return None, error
