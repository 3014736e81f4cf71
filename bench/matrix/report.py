"""The results as Markdown tables and a chart. A figure that misses its target is in bold."""

import math
import re
from html import escape
from pathlib import Path

from results import LIMIT, Figures, Results
from rows import AT, OTHER, ROWS, THROUGH, WORK, Row
from stages import APACHE, APACHE_FSYNC, OURS

SECTIONS = [WORK, THROUGH, AT]
TIMES_FASTER, TIMES_SMALLER, OF_LIMIT, MOST_GROWTH = 3, 10, 0.8, 1.2
PICTURE = "![Our rate as a multiple of Apache's, row by row](performance.svg)"
PERCENTILES = ["p50", "p99", "p999"]


def shown(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def pair(ours: Figures, theirs: Figures, name: str) -> str:
    return " / ".join(shown(it[name]) for it in (ours, theirs) if name in it)


def ratio(over: Figures, under: Figures, name: str) -> float | None:
    return over[name] / under[name] if over.get(name) and under.get(name) else None


def times(value: float | None, is_enough: bool = True) -> str:
    text = f"{shown(value)}x" if value else ""
    return f"**{text}**" if text and not is_enough else text


def table(heading: list[str], lines: list[list[str]]) -> str:
    ruled = [heading, ["---"] + ["--:"] * (len(heading) - 1), *lines]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in ruled) if lines else ""


class Outcome:
    """One row, as all peers ran it."""

    def __init__(self, row: Row, results: Results) -> None:
        self.row, self.ours = row, results.get(row.name, OURS)
        self.rival = results.get(row.name if len(row.peers) > 1 else row.versus, row.peers[0].replace(OURS, APACHE))
        self.durable, self.limit = results.get(row.name, APACHE_FSYNC), results.get(row.name, LIMIT)
        self.gain = ratio(self.ours, self.rival, "rate")
        self.of_limit = ratio(self.ours, self.limit, "rate")
        self.durable_gain = ratio(self.ours, self.durable or self.rival, "rate")
        is_at_limit = (self.of_limit or 0) >= OF_LIMIT and (self.durable_gain or 0) > 1
        self.is_fast_enough = (self.gain or 0) >= TIMES_FASTER or is_at_limit

    def rates(self) -> list[str]:
        rates = ["failed" if "error" in it else shown(it.get("rate")) for it in (self.ours, self.rival)]
        smaller = ratio(self.rival, self.ours, "mib")
        costs = [pair(self.ours, self.rival, name) for name in ["cpu_us", "mib"]]
        memory = times(smaller, (smaller or 0) >= TIMES_SMALLER)
        return [self.row.title, *rates, times(self.gain, self.is_fast_enough), *costs, memory]

    def bounds(self) -> list[str]:
        rates = [shown(it.get("rate")) for it in (self.limit, self.ours)]
        share = f"{self.of_limit or 0:.0%}"
        return [
            self.row.title,
            *rates,
            share,
            shown(self.durable.get("rate")),
            times(ratio(self.ours, self.durable, "rate")),
        ]

    def latencies(self) -> list[str]:
        return [self.row.title, shown(self.ours["offered"]), *(pair(self.ours, self.rival, it) for it in PERCENTILES)]

    def delivery(self) -> list[str]:
        """Without fsync on Apache's side, ours may take two syncs longer. With it, half as long."""
        sync_ms = self.row.limit[1] * 1e3 / self.limit["rate"] if self.row.limit else None
        allowed = self.rival["p99"] + 2 * sync_ms if sync_ms else self.rival["p99"] / 2
        ours = shown(self.ours["p99"]) if self.ours["p99"] <= allowed else f"**{shown(self.ours['p99'])}**"
        return [self.row.title, ours, shown(self.rival["p99"]), shown(sync_ms), shown(allowed)]


def outcomes(results: Results, *sections: str) -> list[Outcome]:
    found = (Outcome(row, results) for section in sections for row in ROWS if row.section == section)
    return [it for it in found if it.ours or it.rival]


def deliveries(results: Results) -> str:
    measured = (it for it in outcomes(results, OTHER) if "p99" in it.ours and "p99" in it.rival)
    lines = [it.delivery() for it in measured if it.row.method == "delivery"]
    return table(["p99, ms", "Ours", "Apache", "One sync", "Target"], lines)


def growth(results: Results) -> str:
    lines = []
    for row in (it for it in ROWS if it.name.startswith("10x-")):
        usual, tenfold = (results.get(name, OURS) for name in [row.name.removeprefix("10x-"), row.name])
        if grown := ratio(tenfold, usual, "cpu_us"):
            change = f"{grown - 1:+.0%}" if grown <= MOST_GROWTH else f"**{grown - 1:+.0%}**"
            lines.append([row.title, shown(usual["cpu_us"]), shown(tenfold["cpu_us"]), change])
    return table(["Our CPU for each, µs", "Usual", "Tenfold", "Change"], lines)


def tables(results: Results) -> str:
    columns = ["Ours, a second", "Apache", "Faster", "CPU for each, µs", "Memory, MiB", "Smaller"]
    parts = {it: table([it, *columns], [row.rates() for row in outcomes(results, it)]) for it in SECTIONS}
    rates = "\n\n".join(filter(None, parts.values()))
    columns = ["Row", "Limit, a second", "Ours", "Of the limit", "Apache with fsync", "Faster"]
    bounds = table(columns, [it.bounds() for it in outcomes(results, *SECTIONS) if it.limit])
    paced = [it.latencies() for it in outcomes(results, OTHER, *SECTIONS) if "offered" in it.ours]
    latencies = table(["Row", "Requests offered a second", "p50, ms", "p99, ms", "p99.9, ms"], paced)
    idle = [results.get("idle", peer) for peer in (OURS, APACHE)]
    figures = {"launch_ms": "Launch until ready, ms", "mib": "Memory, MiB", "percent": "CPU, % of a core"}
    lines = [[title, *(shown(it.get(name)) for it in idle)] for name, title in figures.items() if any(idle)]
    sections = {"Rates": rates, "Limits": bounds, "Growth": growth(results), "Delivery": deliveries(results)}
    sections |= {"Latency": latencies, "At rest": table(["", "Ours", "Apache"], lines)}
    return "\n\n".join(f"### {title}\n\n{text}" for title, text in sections.items() if text)


def chart(results: Results) -> str:
    """A bar for each row, from Apache's rate to ours, on a logarithmic scale."""
    left, step, top = 290, 17, 52
    bars = [(it.row.title, it.gain, it.is_fast_enough) for it in outcomes(results, *SECTIONS) if it.gain]
    bottom, least, most = top + step * len(bars), 0.5, 32.0

    def x(gain: float) -> int:
        return round(left + 75 * math.log2(min(max(gain, least), most) / least))

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 {bottom + 12}" font-family="sans-serif"'
        ' font-size="12" fill="#222"><rect width="100%" height="100%" fill="#fff"/>',
        '<text x="12" y="20" font-size="14">Our rate as a multiple of Apache\'s. Orange rows miss the target.</text>',
    ]
    for tick in [1, TIMES_FASTER, 10, 30]:
        colour = "#222" if tick <= TIMES_FASTER else "#ccc"
        parts.append(f'<path d="M{x(tick)} {top - 4}V{bottom}" stroke="{colour}"/>')
        parts.append(f'<text x="{x(tick)}" y="{top - 9}" text-anchor="middle">{tick}x</text>')
    for number, (title, gain, is_enough) in enumerate(sorted(bars, key=lambda bar: -bar[1])):
        (start, end), y = sorted([x(1), x(gain)]), top + step * number
        colour = "#2b6cb0" if is_enough else "#dd6b20"
        parts.append(f'<text x="{left - 8}" y="{y + 11}" text-anchor="end">{escape(title)}</text>')
        parts.append(f'<rect x="{start}" y="{y + 1}" width="{end - start}" height="12" fill="{colour}"/>')
        parts.append(f'<text x="{end + 5}" y="{y + 11}">{times(gain)}</text>')
    return "\n".join([*parts, "</svg>\n"])


def publish(results: Results, docs: Path) -> None:
    page = docs / "performance.md"
    between = re.compile(r"(?<=<!-- matrix -->\n).*(?=<!-- /matrix -->)", re.DOTALL)
    text, count = between.subn(lambda _: f"\n{PICTURE}\n\n{tables(results)}\n\n", page.read_text())
    if count != 1:
        raise SystemExit(f"{page} lacks the comments that say where the tables go")
    page.write_text(text)
    (docs / "performance.svg").write_text(chart(results))
