"""`--fail-under` and `--fail-on-drop`, for `report` and `run`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..common.display_text import say
from ..common.errors import InputError

if TYPE_CHECKING:
    from ..result_types import Report

CHECK_FAILED = 1


@dataclass(frozen=True)
class Gates:
    fail_under: float | None = None
    fail_on_drop: float | None = None
    aggregate: str | None = None
    baseline: str | None = None

    def __post_init__(self) -> None:
        for flag, value, usual in (("--fail-under", self.fail_under, 0.9), ("--fail-on-drop", self.fail_on_drop, 0.02)):
            if value is not None and not 0 <= value <= 1:
                raise InputError(f"{flag} must be a score from 0 to 1, such as {usual}, not {value:g}.")
        if self.fail_on_drop is not None and self.baseline is None:
            raise InputError("--fail-on-drop needs a run to compare with. Add `--baseline OLD`.")

    @property
    def are_set(self) -> bool:
        return self.fail_under is not None or self.fail_on_drop is not None

    def passes(self, report: "Report") -> bool:
        """Says why not."""
        from ..reporting import gates

        failures = {}
        if self.fail_under is not None:
            failures[f"--fail-under {self.fail_under:g}"] = [*gates.under(report, self.fail_under, self.aggregate)]
        if self.fail_on_drop is not None and "baseline" in report:
            failures[f"--fail-on-drop {self.fail_on_drop:g}"] = [*gates.dropped(report["baseline"], self.fail_on_drop)]
        for gate, reasons in failures.items():
            if reasons:
                say(f"Failed {gate}: {'; '.join(reasons)}.")
        return not any(failures.values())
