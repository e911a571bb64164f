"""Doubts about a fit. They are looked for only when they are first asked for."""

import numpy as np

from curvewise.present.wording import listed
from curvewise.priors.ridge import Ridge
from curvewise.solvers.problem import Problem
from curvewise.solvers.solution import Finding, Solution


def doubts_of_solution(problem: Problem, solution: Solution) -> list[Finding]:
    """Those that need no look at the rows."""
    findings = list(solution.findings)
    names = np.array(problem.model.names)[np.isinf(solution.stderr)].tolist()
    if names and not any(finding.code == "unidentified" for finding in findings):
        if solution.scale == np.inf:
            message = (
                f"No degree of freedom is left to estimate the noise, so the errors of "
                f"{listed(names)} are unknown. Pass sigma, add rows, or use fewer parameters."
            )
        else:
            message = (
                f"The data do not determine {listed(names)}: other values fit as well. "
                "Use fewer parameters, hold some with fixed=, or add a prior."
            )
        findings.insert(0, Finding("unidentified", message))
    if _is_flattened(problem, solution):
        message = (
            "The chosen penalty has all but removed the curve, and its errors with it. The data do "
            'not show that the parameters are this small. For errors to trust, use prior="auto".'
        )
        findings.append(Finding("flattened", message))
    return findings


def _is_flattened(problem: Problem, solution: Solution) -> bool:
    prior, model = problem.prior, problem.model
    if not (isinstance(prior, Ridge) and isinstance(prior.lam, str)):
        return False
    spared = model.has_constant and not prior.penalize_constant
    return model.size > spared and solution.effective - spared < 0.25
