#!/usr/bin/env python3
"""Measures what telemetry and long listings cost a broker's sends. docs/performance.md has the figures.

The server gets core 0, so that its runtime has one thread, and the clients get core 1.
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import socket
import statistics
import subprocess
import threading
import time
from collections.abc import Callable
from http.client import HTTPConnection
from multiprocessing.synchronize import Event
from pathlib import Path

from driver import Remoting, serve

COMMIT, TOPIC_CONFIGS, TOPIC_NAMES, LAG, GROUP = 15, 21, 206, 208, 352
REGISTRATION_SECONDS = 10


def prometheus() -> tuple[str, Callable[[], bytes]]:
    """The settings for a port of metrics, and what scrapes it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def scrape() -> bytes:
        with contextlib.closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", "/metrics")
            return connection.getresponse().read()

    return f"metricsExporterType=PROM\nmetricsPromExporterPort={port}\n", scrape


def bench_sends(binary: Path, settings: str, every_half_second: Callable[[], object]) -> tuple[float, float]:
    """Messages a second, and the server's microseconds of CPU for each."""
    with serve(binary, settings) as server:
        done = threading.Event()

        def repeat() -> None:
            while not done.wait(0.5):
                every_half_second()

        thread = threading.Thread(target=repeat)
        thread.start()
        options = f"-n 127.0.0.1:{server.namesrv_port} -s 128 -d 1s --no-verify --server-pid {server.pid} --json"
        try:
            result = json.loads(subprocess.check_output([binary, "bench", "send", *options.split()]))
        finally:
            done.set()
            thread.join()
        return result["rate"], result["server"]["cpu_us_per_message"]


def cost(binary: Path, rounds: int) -> None:
    with socket.create_server(("127.0.0.1", 0), backlog=1000) as silent:
        traced = (
            "observability.traces.exporter=otlp_grpc\nmetricsExporterType=OTLP_GRPC\n"
            f"metricGrpcExporterIntervalInMills=500\nmetricsGrpcExporterTarget=http://127.0.0.1:{silent.getsockname()[1]}"
        )
        modes: list[tuple[str, str, Callable[[], object]]] = [
            ("nothing exported", "", bytes),
            ("scraped twice a second", *prometheus()),
            ("metrics and 1% of traces to a silent collector", traced, bytes),
        ]
        results: dict[str, list[tuple[float, float]]] = {name: [] for name, _, _ in modes}
        for _ in range(rounds):
            modes.append(modes.pop(0))
            for name, settings, scrape in modes:
                results[name].append(bench_sends(binary, settings, scrape))

    for name, runs in results.items():
        print(name)
        for index, what in enumerate(["messages a second", "µs of CPU for each"]):
            pairs = zip(runs, results["nothing exported"], strict=True)
            changes = [100 * (run[index] / base[index] - 1) for run, base in pairs]
            mean, error = statistics.mean(changes), statistics.stdev(changes) / rounds**0.5
            print(f"  {what}: {statistics.median(run[index] for run in runs):.2f}, {mean:+.1f}% ± {error:.1f}")


def probe(port: int, done: Event) -> None:
    """Sends one message at a time, and prints how long those took."""
    broker, millis = Remoting(port), []
    while not done.is_set():
        began = time.perf_counter()
        broker.send("t0-0", 0)
        millis.append((time.perf_counter() - began) * 1e3)
    median, p99 = (statistics.quantiles(millis, n=100, method="inclusive")[rank] for rank in (49, 98))
    print(f"  {len(millis)} sends: median {median:.1f} ms, p99 {p99:.1f} ms, longest {max(millis):.1f} ms", flush=True)


def listings(binary: Path, rounds: int) -> None:
    settings, scrape = prometheus()
    with serve(binary, f"{settings}registerNameServerPeriod={REGISTRATION_SECONDS}000") as server:
        broker, namesrv = Remoting(server.broker_port), Remoting(server.namesrv_port)
        for part in range(10):
            broker.create([f"t{part}-{number}" for number in range(5000)], 8)
        broker.create(["wide"], 1000)
        broker.call(GROUP, group="g")
        for queue in range(1000):
            broker.send("wide", queue)
            broker.send("wide", queue)
            broker.call(COMMIT, consumerGroup="g", topic="wide", queueId=queue, commitOffset=1)

        requests: dict[str, Callable[[], object]] = {
            "the topics' names, from the name server": lambda: namesrv.call(TOPIC_NAMES),
            "the topics' settings, in one reply": lambda: broker.call(TOPIC_CONFIGS),
            "the lag on 1,000 queues": lambda: broker.call(LAG, consumerGroup="g"),
            "a scrape": scrape,
            "no request, across a registration and a sampling": lambda: time.sleep(REGISTRATION_SECONDS / rounds),
        }
        for name, request in requests.items():
            done, millis = multiprocessing.Event(), []
            prober = multiprocessing.Process(target=probe, args=(server.broker_port, done))
            prober.start()
            time.sleep(0.1)
            for _ in range(rounds):
                began = time.perf_counter()
                request()
                millis.append((time.perf_counter() - began) * 1e3)
            print(f"{name}: median {statistics.median(millis):.0f} ms, longest {max(millis):.0f} ms", flush=True)
            done.set()
            prober.join()


def main() -> None:
    workloads = {"cost": cost, "listings": listings}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="an optimised `rocketmq`")
    parser.add_argument("workload", choices=workloads)
    parser.add_argument("--rounds", type=int, default=20, help="at least 2")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {1})
    workloads[arguments.workload](arguments.binary.resolve(), arguments.rounds)


if __name__ == "__main__":
    main()
