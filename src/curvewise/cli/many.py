"""Many fits as one table, with a row for each."""

from typing import Any

import curvewise as cw
from curvewise.cli import output
from curvewise.errors import FitError, InputError
from curvewise.present.listing import Listing, rounded
from curvewise.present.wording import counted
from curvewise.results.average import Average


class Outcomes:
    """Keeps a record of each fit rather than the fit, whose rows may be many."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._records: list[dict[str, Any]] = []
        self._failures: list[tuple[str, Exception]] = []

    def add(self, file: str, y: str, fit: "cw.Fit", answers: list["cw.Estimate"]) -> None:
        if self._as_json:
            self._records.append(output.as_record(fit, answers, file=file, y=y))
        else:
            self._records.append({"file": file, "y": y, **_cells(fit, answers)})

    def add_failure(self, file: str, y: str, error: Exception) -> None:
        self._failures.append((f"{y} of {file}", error))
        self._records.append({"file": file, "y": y, "error": str(error)})

    def finish(self, description: str, form: str | None) -> None:
        """Print them all, and then raise if any failed."""
        records, failures = self._records, self._failures
        if len(failures) < len(records):
            if self._as_json:
                output.print_json(records)
            else:
                output.print_table(self._table(), form or "text")
        if failures:
            name, first = failures[0]
            kind = InputError if isinstance(first, InputError) else FitError
            raise kind(f"{len(failures)} of {len(records)} fits failed, first {name}: {first}")
        others = len({record["file"] for record in records}) - 1
        output.remark(description + f"; and {counted(others, 'more file')}" * (others > 0))

    def _table(self) -> Listing:
        keys = dict.fromkeys(key for record in self._records for key in record)
        order = sorted(keys, key=lambda key: (key == "error", key == "findings"))
        header = [key if isinstance(key, str) else "".join(key) for key in order]
        return Listing(header, ([record.get(key) for key in order] for record in self._records))


def _cells(fit: "cw.Fit", answers: list["cw.Estimate"]) -> dict[Any, Any]:
    """Parameters have pairs for keys, so that one called n or y displaces nothing."""
    cells: dict[Any, Any] = {"rows": fit.n, "dropped": fit.dropped}
    if isinstance(fit, Average):
        cells["model"] = dict(fit.summary().facts)["model"]
        estimates = []
    else:
        estimates = list(zip(fit.names, fit.params, fit.stderr, strict=True))
    estimates += [(each.name, each.value, each.stderr) for each in answers]
    for name, value, error in estimates:
        cells[name, ""], cells[name, "_stderr"] = rounded(value, error)
    codes = " ".join(finding.code for finding in fit.findings)
    return cells | {"rss": fit.rss, "findings": codes}
