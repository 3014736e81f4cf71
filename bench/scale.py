#!/usr/bin/env python3
"""Measures a broker with many topics, lite topics or timers, or a long backlog. See docs/performance.md.

A directory that was filled before is used as it is. The server gets core 0, and the clients core 1.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path

from driver import Remoting, Server, serve

PULL, TOPICS, QUEUES, SENDERS = 11, 50_000, 4, 50
# Long enough for each run to see a segment sealed.
LIVE_SENDS = "--topic live --rate 10000 --duration 17s"
# A restart replays the open segment, and this many messages nearly fill one.
OPEN_SEGMENT = "--topic tail --count 120000"
# The shapes that one workload of the generator fills.
FILLINGS = {
    "timer": "--topic pending --size 128 --delay 1h --spread 30days --count 10000000",
    "lite": "--topic parent --size 128 --lite-topics 1000000 --count 1000000",
}


def send(binary: Path, server: Server, options: str, workload: str = "send") -> float:
    """Sends messages, and returns the p99 of their latency in milliseconds."""
    arguments = f"bench {workload} -n 127.0.0.1:{server.namesrv_port} --no-verify --json {options}".split()
    return float(json.loads(subprocess.check_output([binary, *arguments]))["latency_ms"]["p99"])


def footprint(server: Server) -> str:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{server.pid}/status").read_text().splitlines())
    files = len(list(Path(f"/proc/{server.pid}/fd").iterdir()))
    return f"at most {int(status['VmHWM'].split()[0]) / 1024:.0f} MiB resident, {files} open files"


def fill_topics(server: Server) -> None:
    def fill(share: int) -> None:
        broker, names = Remoting(server.broker_port), [f"t{number}" for number in range(share, TOPICS, SENDERS)]
        broker.create(names, QUEUES)
        for name, queue in itertools.product(names, range(QUEUES)):
            broker.send(name, queue)

    with ThreadPoolExecutor(SENDERS) as pool:
        list(pool.map(fill, range(SENDERS)))


def restart(binary: Path, settings: str) -> None:
    """Each round starts what the last has killed."""
    for attempt in range(4):
        began = time.perf_counter()
        with serve(binary, settings) as server:
            Remoting(server.broker_port).send("tail", 0)
            seconds = time.perf_counter() - began
            send(binary, server, OPEN_SEGMENT)
            if attempt > 0:
                print(f"from a kill to the first send: {seconds:.2f} s; then {footprint(server)}", flush=True)


def replay(port: int, pipe: Connection) -> None:
    """Pulls the backlog as fast as it comes until told to stop, and reports how many MiB a second."""
    os.nice(19)
    broker, offsets, size, began = Remoting(port), [0] * 8, 0, time.perf_counter()
    fields = {"sysFlag": 4, "subscription": "*", "commitOffset": 0, "suspendTimeoutMillis": 0, "subVersion": 0}
    for queue in itertools.takewhile(lambda _: not pipe.poll(), itertools.cycle(range(8))):
        place = {"topic": "backlog", "queueId": queue, "queueOffset": offsets[queue], "maxMsgNums": 32}
        size += len(broker.call(PULL, b"", consumerGroup="replay", **place, **fields))
        offsets[queue] += 32
    pipe.send(size / 2**20 / (time.perf_counter() - began))


def forget_cached(data: Path) -> None:
    for path in data.glob("*/0*"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def live_sends(binary: Path, settings: str, data: Path) -> None:
    ratios = []
    with serve(binary, settings) as server:
        for _ in range(3):
            forget_cached(data)
            alone, (own, other) = send(binary, server, LIVE_SENDS), multiprocessing.Pipe()
            multiprocessing.Process(target=replay, args=(server.broker_port, other), daemon=True).start()
            other.close()
            beside = send(binary, server, LIVE_SENDS)
            own.send("stop")
            print(f"p99 of sends: {alone:.1f} ms alone, {beside:.1f} ms beside a replay at {own.recv():.0f} MiB/s")
            ratios.append(beside / alone)
        print(f"the median ratio is {statistics.median(ratios):.2f}; {footprint(server)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="an optimised `rocketmq`")
    parser.add_argument("shape", choices=["topics", "backlog", *FILLINGS])
    parser.add_argument("data", type=Path, help="the data directory, which is kept")
    parser.add_argument("--gib", type=int, default=20, help="the size of the backlog's bodies")
    parser.add_argument("--only-fill", action="store_true")
    arguments = parser.parse_args()
    binary, data = arguments.binary.resolve(), arguments.data.resolve()
    settings = f"storePathRootDir={data}\n"
    os.sched_setaffinity(0, {1})

    if not data.exists():
        with serve(binary, settings) as server:
            if arguments.shape == "topics":
                fill_topics(server)
            elif arguments.shape in FILLINGS:
                send(binary, server, FILLINGS[arguments.shape], arguments.shape)
            else:
                send(binary, server, f"--topic backlog --batch 32 --in-flight 4 --count {arguments.gib << 15}")
            print(f"while it was filled: {footprint(server)}")
    if not arguments.only_fill:
        restart(binary, settings)
        if arguments.shape == "backlog":
            live_sends(binary, settings, data)


if __name__ == "__main__":
    main()
