"""The ways in which a row is measured. Each returns its figures."""

import json
import os
import statistics
import time
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from typing import Any

from process import SERVER_CORE, Command, Failure, Process, output, wait_until
from results import Figures, Results
from rows import Row
from stages import APACHE, CONSOLE, NAMESRV, OURS, ROCKETMQ, Stage, dubbo_java

# A JVM is warm once its compiler uses less of a core than this.
QUIET_COMPILER = 0.12


@dataclass(frozen=True)
class Effort:
    run_ms: int = 500
    paced_ms: int = 1000
    backlog: int = 200_000
    topics: int = 10_000
    idle_seconds: float = 5
    # The most that a JVM is warmed for its first row, and for each later one.
    first_warm_seconds: float = 60
    warm_seconds: float = 25


QUICK = Effort(60, 100, 2048, 50, 0.2, 0, 0)


def figures(report: Any) -> Figures:
    if not report["requests"]:
        raise Failure("the run ended before its first request")
    found = {"rate": report["rate"], "requests": report["requests"] / report["seconds"]}
    found |= {"generator_cores": report["generator_cores"], "cores": report["server"]["cores"]}
    return found | {"cpu_us": report["server"]["cpu_us_per_message"], "mib": report["server"]["anonymous_mib"]}


@dataclass
class Measurement:
    row: Row
    stage: Stage
    effort: Effort
    results: Results

    def run(self) -> Figures:
        self.stage.use_proxy(self.row.proxy)
        self.fill()
        self.stage.settle()
        found: Figures = getattr(self, self.row.method)()
        return found

    def asks_name_server(self) -> bool:
        return self.row.arguments.startswith(("ask route", "ask topics"))

    def servers(self) -> list[Process]:
        return self.stage.measured(self.asks_name_server())

    def generate(self, *options: str | int) -> Any:
        arguments = self.row.arguments.replace("--topics 10000", f"--topics {self.effort.topics}").split()
        pids = [f"--server-pid={it.pid}" for it in self.servers()]
        command: Command = ["bench", *arguments, *options, *pids, "--json"]
        return json.loads(output([ROCKETMQ, *command]) if arguments[0] == "dubbo" else self.stage.rocketmq(*command))

    def fill(self) -> None:
        """Makes the row's backlog, and reads it once, so that both peers start with it in the system's cache."""
        topic, count = f"backlog-{self.row.backlog}", self.row.backlog * self.effort.backlog
        if count and topic not in self.stage.done:
            common = ["--topic", topic, "--no-verify"]
            self.stage.rocketmq("bench", "send", *common, "--labelled", "--batch", 8, "--count", count // 8)
            self.stage.settle(20)
            self.stage.rocketmq("bench", "pull", *common, "--existing", "--count", count // 32)
            self.stage.done.add(topic)

    def peak(self) -> Figures:
        """The median of three runs. A JVM repeats them until it is warm, and keeps its best."""
        runs: list[str | int] = ["--duration", f"{self.effort.run_ms}ms", "--runs", 3]
        if self.stage.peer == OURS:
            return figures(self.generate(*runs, "--warm-ups", 1))
        servers, attempts = self.servers(), []
        warmed = f"warmed {[it.pid for it in servers]}"
        seconds = self.effort.warm_seconds if warmed in self.stage.done else self.effort.first_warm_seconds
        self.stage.done.add(warmed)
        first = time.monotonic()
        while True:
            began, compiled = time.monotonic(), sum(it.compiler_seconds() for it in servers)
            found, now = figures(self.generate(*runs)), time.monotonic()
            compiling = (sum(it.compiler_seconds() for it in servers) - compiled) / (now - began)
            # What the compiler spends on the other core is not charged.
            served = min(1, max(found["cores"] - compiling, found["cores"] / 2))
            attempts.append(found | {"cores": served, "cpu_us": served * 1e6 / found["rate"]})
            if compiling < QUIET_COMPILER or now - first > seconds:
                best = max(attempts, key=lambda it: float(it["rate"]))
                return best | {"warm_seconds": now - first, "compiler_cores": compiling}

    def paced(self, requests: float, ms: int, *options: str | int) -> Any:
        """A run at half of `requests` a second."""
        self.stage.settle()
        return self.generate("--rate", max(1, int(requests / 2)), "--duration", f"{ms}ms", *options)

    def load(self) -> Figures:
        found = self.peak()
        if self.asks_name_server():
            # Ours is one process, so it is set against Apache's name server and broker together.
            found["mib"] = sum(it.mib() for it in self.stage.processes.values())
        rival = found if self.stage.peer == APACHE else self.results.get(self.row.name, APACHE)
        if "requests" in rival and self.stage.peer in (APACHE, OURS):
            unchecked = [] if {"--no-verify", "dubbo"} & {*self.row.arguments.split()} else ["--no-verify"]
            paced = self.paced(rival["requests"], self.effort.paced_ms, *unchecked)
            found |= {"offered": rival["requests"] / 2, **paced["latency_ms"]}
        return found

    def many_topics(self) -> Figures:
        if "topics" not in self.stage.done:
            topics = self.effort.topics
            self.stage.rocketmq(*f"bench send --topic normal --no-verify --topics {topics} --count {topics}".split())
            self.stage.settle(20)
            self.stage.done.add("topics")
        return self.load()

    def delivery(self) -> Figures:
        rival = self.results.get(self.row.versus, self.row.peers[0])
        if "requests" not in rival:
            raise Failure(f"its rate comes from the row {self.row.versus}, which {self.row.peers[0]} has not run")
        runs = [self.paced(rival["requests"], 2 * self.effort.paced_ms) for _ in range(4)][1:]
        median: Figures = sorted((it["lateness_ms"] for it in runs), key=lambda it: float(it["p99"]))[1]
        return median | {"offered": rival["requests"] / 2}

    def lateness(self) -> Figures:
        report = self.paced(10_000, 2 * self.effort.paced_ms)
        return {"offered": 5000, "early": report["early"], **report["lateness_ms"]}

    def cold(self) -> Figures:
        passes = []
        for _ in range(3):
            self.stage.empty_cache()
            passes.append(figures(self.generate("--count", self.effort.backlog // 32)))
        return sorted(passes, key=lambda it: float(it["rate"]))[1]

    def tiered(self) -> Figures:
        log = self.stage.directory / "data/broker/commitlog"
        wait_until(lambda: len([*log.glob("*.tiered")]) + 1 >= len([*log.glob("*.log")]), "the uploads")
        return self.cold()

    def idle(self) -> Figures:
        (server,), seconds = self.servers(), self.effort.idle_seconds
        before = server.cpu_seconds()
        time.sleep(seconds)
        percent = 100 * (server.cpu_seconds() - before) / seconds
        return {"percent": percent, "mib": server.mib(), "launch_ms": self.stage.launch_ms}

    def alone(self, *options: str) -> Figures:
        """A generator that is its own server, on the server's core."""
        itself = ["sh", "-c", 'exec "$@" --server-pid $$', "sh", str(ROCKETMQ), "bench", *self.row.arguments.split()]
        runs = f"--duration {self.effort.run_ms}ms --warm-ups 1 --runs 3 --json".split()
        return figures(json.loads(output([*itself, *options, *runs], SERVER_CORE)))

    def embedded(self) -> Figures:
        return self.alone("--embedded", f"{self.stage.directory}/embedded")

    def hessian(self) -> Figures:
        if self.stage.peer == OURS:
            return self.alone()
        command: Command = [*dubbo_java(self.stage), "dubbo.HessianLoad", int(self.effort.warm_seconds / 3) + 1]
        return dict(json.loads(output(command, SERVER_CORE).splitlines()[-1]))

    def command_line(self) -> Figures:
        """The quickest of a few runs of each peer's own tool, against its own server."""
        command: Command = [ROCKETMQ, "topic", "list"]
        if self.stage.peer != OURS:
            main = ["org.apache.rocketmq.tools.command.MQAdminStartup", "topicList"]
            command = [*self.stage.java, "-XX:TieredStopAtLevel=1", "-cp", os.environ["APACHE_CLASSPATH"], *main]
        runs = []
        for _ in range(5 if self.stage.peer == OURS else 2):
            began, spent = time.perf_counter(), self.stage.directory / "spent"
            timed = ["time", "--format", "%M", "--output", str(spent), *command, "-n", f"127.0.0.1:{NAMESRV}"]
            if "normal" not in output(timed):
                raise Failure("the tool did not list the topics")
            runs.append({"rate": 1 / (time.perf_counter() - began), "mib": int(spent.read_text()) / 1024})
        return max(runs, key=lambda it: it["rate"])

    def console(self) -> Figures:
        (server,), millis = self.servers(), list[float]()
        with closing(HTTPConnection("127.0.0.1", CONSOLE, timeout=10)) as connection:

            def call(body: object, **headers: str) -> Any:
                connection.request("POST", "/api", json.dumps(body).encode(), headers)
                response = connection.getresponse()
                if response.status != 200:
                    raise Failure(response.read().decode())
                return json.load(response)

            token, before = call({"call": "sign_in"}), server.cpu_seconds()
            while sum(millis) < self.effort.paced_ms:
                began = time.perf_counter()
                call({"call": "topics"}, Authorization=f"Bearer {token}")
                millis.append((time.perf_counter() - began) * 1e3)
        cpu_us = (server.cpu_seconds() - before) / len(millis) * 1e6
        return {"rate": 1e3 / statistics.mean(millis), "cpu_us": cpu_us, "mib": server.mib()}
