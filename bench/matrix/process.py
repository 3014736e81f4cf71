"""A server's process: where it runs, what it spends, and what the system caches for it."""

import contextlib
import ctypes
import os
import re
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

SERVER_CORE, GENERATOR_CORE = 0, 1
PROCESS_MADVISE, MADV_PAGEOUT = 440, 21

Command = Sequence[str | Path | int]


class Failure(Exception):
    """Ends one row, and not the run."""


def on_core(core: int, command: Command) -> list[str]:
    """`command`, pinned, and killed if this program dies."""
    return ["setpriv", "--pdeathsig", "KILL", "taskset", "--cpu-list", str(core), *map(str, command)]


def output(command: Command, core: int = GENERATOR_CORE, timeout: float = 60, text: str = "") -> str:
    try:
        done = subprocess.run(on_core(core, command), input=text, capture_output=True, text=True, timeout=timeout)
    except subprocess.TimeoutExpired as error:
        raise Failure(f"no result in {timeout} s") from error
    if done.returncode:
        raise Failure(done.stderr.strip()[-300:] or f"exit status {done.returncode}")
    return done.stdout


def wait_until(is_done: Callable[[], object], what: str, seconds: float = 180) -> None:
    began = time.monotonic()
    while not is_done():
        if (waited := time.monotonic() - began) > seconds:
            raise Failure(f"waited {seconds} s for {what}")
        # Launches are timed by this, so it looks often at first.
        time.sleep(max(0.0005, waited / 50))


class Process:
    def __init__(self, log: Path, ready: str, command: Command) -> None:
        with log.open("w") as file:
            self.child = subprocess.Popen(on_core(SERVER_CORE, command), stdout=file, stderr=file, cwd=log.parent)
        self.pid, self.log, self.ready = self.child.pid, log, ready

    def await_ready(self) -> None:
        wait_until(lambda: self.has_ended() or re.search(self.ready, self.log.read_text()), self.log.name)
        if self.has_ended():
            raise Failure(f"{self.log.stem} did not start: {self.log.read_text()[-300:]}")
        # Beside a saturated server a JVM's compiler starves, so it gets the other core.
        for thread in self.compilers():
            os.sched_setaffinity(int(thread.name), {GENERATOR_CORE})

    def has_ended(self) -> bool:
        return self.child.poll() is not None

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()

    def compilers(self) -> list[Path]:
        found = []
        for thread in Path(f"/proc/{self.pid}/task").iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                found += [thread] * ("CompilerThre" in (thread / "comm").read_text())
        return found

    def compiler_seconds(self) -> float:
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in self.compilers()) / 1e9

    def cpu_seconds(self) -> float:
        return time.clock_gettime(~self.pid << 3 | 2)  # What clock_getcpuclockid(3) returns.

    def mib(self) -> float:
        return int(Path(f"/proc/{self.pid}/status").read_text().split("RssAnon:")[1].split()[0]) / 1024

    def unmap(self, directory: Path) -> None:
        """Takes back the pages that it has mapped of the files under `directory`."""
        handle, call = os.pidfd_open(self.pid), ctypes.CDLL(None, use_errno=True).syscall
        try:
            for line in Path(f"/proc/{self.pid}/maps").read_text().splitlines():
                if f" {directory}/" in line:
                    start, end = (int(part, 16) for part in line.split()[0].split("-"))
                    span = (ctypes.c_size_t * 2)(start, end - start)
                    if call(PROCESS_MADVISE, handle, span, ctypes.c_size_t(1), MADV_PAGEOUT, 0) < 0:
                        raise Failure(f"cannot empty the cache: {os.strerror(ctypes.get_errno())}")
        finally:
            os.close(handle)


def uncache(directory: Path) -> None:
    """Drops the files under `directory` from the system's cache, unless they are dirty or mapped."""
    for path in directory.rglob("*"):
        with contextlib.suppress(FileNotFoundError, IsADirectoryError), path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
