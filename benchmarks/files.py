"""Result files."""

import json
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).resolve().parents[1]


def write_json(path: Path, content: Any) -> None:
    """Atomic, so that a run that is stopped leaves the last whole version."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    partial.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")
    partial.replace(path)


def read_records(path: Path) -> list[dict[str, Any]]:
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else []
