"""Write docs/parameters.md from gpugbm/params.py: `python -m docs.scripts.parameters_page`."""

import json
from dataclasses import fields
from pathlib import Path

from gpugbm.params import MAX_CLASSES, MAX_ROWS, Parameters

PAGE = Path(__file__).resolve().parents[1] / "parameters.md"

TEMPLATE = """\
<!-- Generated from gpugbm/params.py by `python -m docs.scripts.parameters_page`. -->

# Parameters

`GBMRegressor` and `GBMClassifier` take the same parameters, all by keyword. `fit` checks them, and
raises a `ValueError` that names the parameter and what it allows.

```python
from gpugbm import GBMClassifier

model = GBMClassifier(n_estimators=300, learning_rate=0.05, max_depth=8)
```

| Parameter | Default | Allowed | Meaning |
|---|---|---|---|
{rows}

A fit takes at most {max_rows:,} rows and {max_classes:,} classes. The [tutorial](tutorial.md) shows
how `n_estimators` and `learning_rate` work together.
"""


def page_text() -> str:
    rows = []
    for parameter in fields(Parameters):
        default, about = parameter.default, parameter.metadata
        shown = json.dumps(default) if isinstance(default, str) else repr(default)
        cells = [f"`{parameter.name}`", f"`{shown}`", about["allowed"], about["help"]]
        row = f"| {' | '.join(cells)} |"
        rows.append(row.replace("<", r"\<").replace("*", r"\*"))
    return TEMPLATE.format(rows="\n".join(rows), max_rows=MAX_ROWS, max_classes=MAX_CLASSES)


if __name__ == "__main__":
    PAGE.write_text(page_text(), encoding="utf-8")
