"""Write docs/parameters.md from gpugbm/params/: `python -m docs.scripts.parameters_page`."""

import json
from dataclasses import fields
from pathlib import Path

from gpugbm.params import (
    MAX_CLASSES,
    MAX_COLUMNS,
    MAX_ROWS,
    ClassifierParameters,
    Parameters,
    RankerParameters,
    RegressorParameters,
)

PAGE = Path(__file__).resolve().parents[1] / "parameters.md"

TEMPLATE = """\
<!-- Generated from gpugbm/params/ by `python -m docs.scripts.parameters_page`. -->

# Parameters

`GBMRegressor`, `GBMClassifier` and `GBMRanker` take the same parameters, all by keyword, except
where one of them is named. `fit` checks them, and raises a `ValueError` that names the parameter
and what it allows.

Giving `n_estimators` a number asks for plain boosting: each parameter left at `"auto"` then has the
value under "Plain".

```python
from gpugbm import GBMClassifier

model = GBMClassifier(n_estimators=300, learning_rate=0.05, max_depth=8)
```

| Parameter | Default | Plain | Allowed | Meaning |
|---|---|---|---|---|
{rows}

A fit takes at most {max_rows:,} rows, {max_columns:,} columns and {max_classes:,} classes or
targets. The [tutorial](tutorial.md) shows how `n_estimators` and `learning_rate` work together.
"""


_KINDS = {
    " (regressor)": RegressorParameters,
    " (classifier)": ClassifierParameters,
    " (ranker)": RankerParameters,
}


def literal(value: object) -> str:
    return f"`{json.dumps(value) if isinstance(value, str) else value}`"


def page_text() -> str:
    rows = []
    shared = fields(Parameters)
    own = [(kind, one) for kind in _KINDS for one in fields(_KINDS[kind])[len(shared) :]]
    for kind, parameter in [*own, *(("", one) for one in shared)]:
        name, about = parameter.name, parameter.metadata
        plain = literal(about["plain"]) if "plain" in about and name != "n_estimators" else ""
        cells = [
            f"`{name}`{kind}",
            literal(parameter.default),
            plain,
            about["allowed"],
            about["help"],
        ]
        row = f"| {' | '.join(cells)} |"
        rows.append(row.replace("<", r"\<").replace("*", r"\*"))
    return TEMPLATE.format(
        rows="\n".join(rows), max_rows=MAX_ROWS, max_columns=MAX_COLUMNS, max_classes=MAX_CLASSES
    )


if __name__ == "__main__":
    PAGE.write_text(page_text(), encoding="utf-8")
