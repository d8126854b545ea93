"""Timing, peak memory, peers' environments and the rows of the results table."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import psutil

CONFRUN = (sys.executable, "-m", "confrun")
"""The start of a command line: `measured([*CONFRUN, "fit", study])`."""
SCRIPTS = Path(__file__).with_name("peers")
PEERS = Path(os.environ.get("CONFRUN_PEERS", Path(__file__).parents[1] / ".peers"))
"""Where the peers' environments are kept."""


@dataclass(frozen=True)
class Row:
    """The same work by confrun and by a peer, in seconds."""

    work: str
    seconds: float
    peer: str
    peer_seconds: float
    note: str = ""
    extrapolated: bool = False
    """Whether only a part of the peer's work was timed."""

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


@dataclass(frozen=True)
class Figure:
    """A measurement with no peer beside it, with its unit: `Figure("Peak memory", "310 MB")`."""

    work: str
    value: str
    note: str = ""


class Measurement(NamedTuple):
    """One command: wall seconds, and the peak megabytes and CPU seconds of all its processes."""

    seconds: float
    megabytes: float
    cpu: float


def cpu_seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """Return the CPU seconds of the quickest of `repeats` calls, with the processes it ran."""
    times = []
    for _ in range(repeats):
        start = time.process_time() + _children_seconds()
        work()
        times.append(time.process_time() + _children_seconds() - start)
    return min(times)


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measured(command: Sequence[object], env: Mapping[str, str] | None = None) -> Measurement:
    """Run a command, which must succeed, and sample the memory of it and its children.

    Pages that the processes share, mapped files among them, count once.
    """
    words = [str(word) for word in command]
    start, before, peak = time.perf_counter(), _children_seconds(), 0
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, env={**os.environ, **(env or {})}) as p:
        root = psutil.Process(p.pid)
        while p.returncode is None:
            sampling = time.perf_counter()
            peak = max(peak, _tree_bytes(root))
            pause = max(0.02, 20 * (time.perf_counter() - sampling))  # a twentieth of one core
            with suppress(subprocess.TimeoutExpired):
                p.wait(pause)
    if p.returncode:
        raise subprocess.CalledProcessError(p.returncode, words)
    return Measurement(time.perf_counter() - start, peak / 1e6, _children_seconds() - before)


def _tree_bytes(root: psutil.Process) -> int:
    total = 0
    with suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                memory = process.memory_full_info()
                total += getattr(memory, "pss", memory.rss)
    return total


@contextmanager
def scratch() -> Iterator[Path]:
    """Yield an empty folder that is deleted afterwards."""
    with tempfile.TemporaryDirectory(prefix="confrun-benchmark-") as folder:
        yield Path(folder)


def peer_python(name: str, requirements: Sequence[str]) -> Path:
    """Return the interpreter of a peer's own environment, installing it the first time."""
    folder = PEERS / name
    python, installed = folder / "bin" / "python", folder / "requirements.txt"
    wanted = "\n".join(requirements)
    if not installed.exists() or installed.read_text() != wanted:
        if not python.exists():
            venv.create(folder, with_pip=True, symlinks=True)
        pip = [sys.executable, "-m", "pip", "--python", str(python)]
        subprocess.run([*pip, "install", "--quiet", *requirements], check=True)
        installed.write_text(wanted)
    return python


def run_peer(name: str, requirements: Sequence[str], script: Path, *arguments: object) -> Any:
    """Run a script in a peer's environment and return the JSON on its last line of output."""
    return _answer([peer_python(name, requirements), "-P", script, *arguments])


def run_r(script: Path, *arguments: object) -> Any:
    """Do the same with an R script."""
    if not (rscript := PEERS / "R" / "bin" / "Rscript").exists():
        install = f"micromamba create -p {PEERS / 'R'} -c conda-forge r-glmnet r-matchit"
        raise FileNotFoundError(f"The peers in R are missing. Install them with `{install}`.")
    return _answer([rscript, script, *arguments])


def _answer(command: Sequence[object]) -> Any:
    return json.loads(subprocess.check_output([*map(str, command)], text=True).splitlines()[-1])
