"""A file of JSON lines, in which the last result of each row and peer counts."""

import json
from pathlib import Path
from typing import Any

Figures = dict[str, Any]

# The peer under which the limit of a row is kept.
LIMIT = "limit"


class Results:
    def __init__(self, path: Path) -> None:
        path.touch()
        lines = [json.loads(line) for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
        self.path = path
        self.latest: dict[tuple[str, str], Figures] = {(it["row"], it["peer"]): it for it in lines}

    def get(self, row: str, peer: str) -> Figures:
        return self.latest.get((row, peer), {})

    def add(self, row: str, peer: str, figures: Figures) -> None:
        rounded = {name: round(it, 3) if isinstance(it, float) else it for name, it in figures.items()}
        self.latest[row, peer] = {"row": row, "peer": peer, **rounded}
        with self.path.open("a") as file:
            print(json.dumps(self.latest[row, peer]), file=file)
