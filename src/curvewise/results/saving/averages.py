"""Averages in a file: their members, each written as a fit is, and their weights."""

from collections.abc import Callable

from curvewise.data.source import Source
from curvewise.results.automatic import AutomaticFit
from curvewise.results.average import Average
from curvewise.results.fit import Fit
from curvewise.results.saving.fields import Fields, Record


def write_members(fit: Average, write_curve: Callable[[Fit], Record]) -> Record:
    members = []
    for member in fit.members:
        own = {"rss": member.rss, "log_evidence": member.log_evidence}
        if not isinstance(member, Average):
            own |= {"names": member.names, "params": member.params, "stderr": member.stderr}
        members.append(own | write_curve(member))
    return {"automatic": isinstance(fit, AutomaticFit), "weights": fit.weights, "members": members}


def read_members(fields: Fields, rows: Source, read_curve: Callable[[Fields, Source], Fit]) -> Fit:
    members = []
    for part in fields.parts("members"):
        members.append(read_curve(part, rows))
        vars(members[-1])["log_evidence"] = part.number("log_evidence", finite=False)
    weights = fields.array("weights", len(members))
    fit = (AutomaticFit if fields.flag("automatic") else Average)(members, weights)
    vars(fit)["rss"] = fields.number("rss")
    return fit
