"""What the disk and the loopback allow a server that spends no time of its own, in messages a second."""

import mmap
import os
import socket
import statistics
import time
from collections.abc import Callable

from process import SERVER_CORE
from results import Figures
from stages import WORK

BLOCK, FILE_BYTES, SECONDS = 4096, 512 << 20, 0.25
# What is stored with a body: its record's fields, and the labels of its indexes.
OVERHEAD = 200


def mean_seconds(step: Callable[[int], object], most: int) -> float:
    began, steps = time.perf_counter(), 0
    while steps < most and time.perf_counter() - began < SECONDS:
        step(steps)
        steps += 1
    return (time.perf_counter() - began) / steps


def sync_seconds(size: int) -> float:
    """A direct write and its sync. One block goes over zeros written ahead, and more into reserved space."""
    size += -size % BLOCK
    with (WORK / "limit").open("wb", buffering=0) as ahead:
        os.posix_fallocate(ahead.fileno(), 0, FILE_BYTES)
        written = ahead.write(bytes(16 << 20)) if size == BLOCK else 0
        os.fsync(ahead.fileno())
    file, frame = os.open(WORK / "limit", os.O_WRONLY | os.O_DIRECT), mmap.mmap(-1, size)
    frame.write(os.urandom(size))

    def write(number: int) -> None:
        os.pwrite(file, frame, number * size)
        os.fdatasync(file)

    try:
        return mean_seconds(write, (written or FILE_BYTES) // size)
    finally:
        os.close(file)
        os.unlink(WORK / "limit")


def round_trip_seconds(size: int) -> float:
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()) as near:
        far, message = listener.accept()[0], bytes(size)
        if (child := os.fork()) == 0:
            os.sched_setaffinity(0, {SERVER_CORE})
            while request := far.recv(size):
                far.send(request)
            os._exit(0)
        seconds = mean_seconds(lambda _: near.send(message) + len(near.recv(size)), 1 << 30)
        near.shutdown(socket.SHUT_RDWR)
        os.waitpid(child, 0)
        far.close()
        return seconds


def disk(in_flight: int, size: int) -> float:
    """Every message in flight shares one write."""
    return in_flight / sync_seconds(in_flight * (size + OVERHEAD))


def round_trip(_: int, size: int) -> float:
    return 1 / round_trip_seconds(size)


def lone_send(_: int, size: int) -> float:
    return 1 / (sync_seconds(size + OVERHEAD) + round_trip_seconds(size))


def cold_read(_: int, size: int) -> float:
    path, piece = WORK / "limit", bytearray(os.urandom(1 << 20))
    with path.open("w+b", buffering=0) as file:
        pieces = sum(bool(file.write(piece)) for _ in range(256))
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        seconds = mean_seconds(lambda number: os.preadv(file.fileno(), [piece], number * len(piece)), pieces)
    path.unlink()
    return len(piece) / (size + OVERHEAD) / seconds


def measure(kind: str, in_flight: int, size: int) -> Figures:
    limit = {it.__name__: it for it in [disk, round_trip, lone_send, cold_read]}[kind]
    return {"rate": statistics.median(limit(in_flight, size) for _ in range(3))}
