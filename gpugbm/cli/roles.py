"""The columns that are not features: as typed, as a model remembers them, and as in a file."""

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from gpugbm.cli.options import column_option, flag, names_option
from gpugbm.estimators.base import GBMEstimator

if TYPE_CHECKING:
    from gpugbm.cli.datafile import DataFile

Offset = Annotated[
    str | None, column_option("The column to add to the raw scores, such as log exposure.")
]
_PURPOSES = {
    "offset": "the offset; --offset names another, or '' for none",
    "qid": "the queries; --qid names another",
}


def file_settings(model: GBMEstimator) -> dict[str, Any]:
    """What `gpugbm train` remembered. A model fitted in Python has none."""
    return getattr(model, "file_settings_", {})


@dataclass(frozen=True)
class Roles:
    """None is an option that was not given, and "" one that says there is no such column."""

    target: Annotated[list[str] | None, names_option("The column of true values, or several.")] = (
        None
    )
    event: Annotated[
        str | None, column_option("For cox and aft: 1 if the time is an event's, 0 if censored.")
    ] = None
    upper: Annotated[
        str | None,
        column_option("For cox and aft: the latest possible time; empty or inf if none."),
    ] = None
    qid: Annotated[str | None, column_option("For ranking: each row's query.")] = None
    weight: Annotated[str | None, column_option("The column of row weights.")] = None
    offset: Offset = None
    groups: Annotated[
        str | None, column_option("Rows with the same value are held out together.")
    ] = None

    @property
    def targets(self) -> list[str]:
        return self.target or []

    @property
    def others(self) -> dict[str, str]:
        return {role: name for role, name in asdict(self).items() if name and role != "target"}

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.targets, *self.others.values()]))

    @property
    def header_names(self) -> list[str]:
        """Until the header is found, a comma may be within a name or between two."""
        return [*self.targets, *(name for one in self.targets for name in one.split(","))]

    def or_remembered(self, model: GBMEstimator, *roles: str) -> "Roles":
        """Each of `roles` that was not given, or else each of all, as `train` had it."""
        saved, given = dict(file_settings(model)), asdict(self)
        if isinstance(saved.get("target"), str):
            saved["target"] = [saved["target"]]
        if self.event or self.upper:
            saved["event"] = saved["upper"] = None
        return replace(
            self, **{one: saved.get(one) for one in roles or given if given[one] is None}
        )

    def located(self, data: "DataFile") -> "Roles":
        """With the file's own names."""
        others = {
            role: data.own_name(name, _PURPOSES.get(role, flag(role)))
            for role, name in self.others.items()
        }
        return Roles(data.own_names(self.target, "--target"), **others)
