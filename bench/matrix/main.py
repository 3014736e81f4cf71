"""Runs the rows of the matrix, stage by stage and peer by peer. Start it through bench/matrix/run."""

import argparse
import os
import resource
import signal
import sys
import time
from pathlib import Path

import limits
import report
from measure import QUICK, Effort, Measurement
from process import GENERATOR_CORE, Failure
from results import LIMIT, Results
from rows import ALL, ROWS, Row
from stages import OURS, STAGES, Stage

BEGAN = time.monotonic()


def run(rows: list[Row], peer: str, effort: Effort, results: Results) -> None:
    """Runs rows that share a stage. After a failure the next row starts the servers again, if one has died."""
    stage = None
    try:
        for row in rows:
            try:
                if peer == OURS and row.limit:
                    results.add(row.name, LIMIT, limits.measure(*row.limit))
                if stage is None:
                    stage = Stage(peer)
                    STAGES[row.stage](stage)
                    stage.done.add("started")
                figures = Measurement(row, stage, effort, results).run()
            except (Failure, OSError) as error:
                figures = {"error": str(error)}
            results.add(row.name, peer, figures)
            print(f"{time.monotonic() - BEGAN:4.0f} s", results.get(row.name, peer), file=sys.stderr)
            if stage and ((row.bulky and peer == OURS) or is_broken(stage)):
                stage.close()
                stage = None
    finally:
        if stage:
            stage.close()


def is_broken(stage: Stage) -> bool:
    return "started" not in stage.done or any(it.has_ended() for it in stage.processes.values())


def main() -> None:
    names = [row.name for row in ROWS]
    parser = argparse.ArgumentParser("bench/matrix/run", description="Measures our servers beside Apache's.")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"by default, all: {' '.join(names)}")
    parser.add_argument("--peer", action="append", choices=ALL, help="measure only this peer")
    parser.add_argument("--results", type=Path, default=Path("results.jsonl"), help="add to this file of JSON lines")
    parser.add_argument("--quick", action="store_true", help="shrink everything, to try it; the figures mean nothing")
    parser.add_argument("--no-run", action="store_true", help="only report the results that there are")
    parser.add_argument("--docs", action="store_true", help="write the tables and the chart into docs/")
    arguments = parser.parse_args()
    for name in set(arguments.rows) - set(names):
        parser.error(f"there is no row named {name!r}")

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    os.sched_setaffinity(0, {GENERATOR_CORE})
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    results, effort = Results(arguments.results), QUICK if arguments.quick else Effort()
    chosen = [row for row in ROWS if row.name in (arguments.rows or names) and not arguments.no_run]
    for stage in STAGES:
        # Apache goes first, since its rates say what to offer.
        for peer in (it for it in ALL if it in (arguments.peer or ALL)):
            run([row for row in chosen if row.stage == stage and peer in row.peers], peer, effort, results)
    if arguments.docs:
        report.publish(results, Path(__file__).parents[2] / "docs")
    print(report.tables(results))


if __name__ == "__main__":
    main()
