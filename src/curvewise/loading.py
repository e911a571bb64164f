"""`load`: a saved file in, a `Curve` or a `Stream` out."""

from typing import Any

from curvewise.data.source import Source
from curvewise.inference.immutable import read_only
from curvewise.present.writing import Location
from curvewise.results.automatic import AutomaticFit
from curvewise.results.average import Average
from curvewise.results.curve import Curve
from curvewise.results.fit import Fit
from curvewise.saving import fits
from curvewise.saving.fields import Fields
from curvewise.saving.rows import read_source
from curvewise.saving.text import read_document
from curvewise.streams import saving
from curvewise.streams.stream import Stream


def load(path: Location) -> Any:
    """Open a file that `save` wrote. Nothing in it is run.

    A loaded fit predicts as before. It does not hold the rows, so its bands come from the
    covariance, and on a steep curve differ from the profile bands of the original.

    Parameters
    ----------
    path : str or path-like
        The JSON file.

    Returns
    -------
    Curve or Stream
        Whatever was saved.

    Raises
    ------
    InputError
        The file is missing, damaged, too large, or from a newer release.

    Examples
    --------
    >>> cw.fit([0, 1, 2, 3, 4], [1, 3, 4, 8, 9], "line").save("line.json")
    >>> cw.load("line.json")["b"]
    b = 2.10 ± 0.25 (95%: 1.30 to 2.90)
    """
    return read_document(path, {fits.FORMAT: _read_document, saving.FORMAT: _read_stream})


def _read_document(fields: Fields) -> Curve:
    return _read_curve(fields, read_source(fields), "checksum" not in fields.record)


def _read_curve(fields: Fields, rows: Source, is_edited: bool = False) -> Curve:
    curve: Curve
    if "members" in fields.record:
        curve = _read_average(fields, rows)
    else:
        curve = fit = _read_fit(fields, rows)
        interval = fields.array("interval", len(fit.names), 2, finite=False)
        vars(fit)["saved_interval"] = read_only(interval)
        if is_edited and not fits.is_coherent(fit):
            raise fields.wrong("params", "those that solution.coefficients give")
    vars(curve).update(fits.read_results(fields))
    return curve


def _read_fit(fields: Fields, rows: Source) -> Fit:
    fit = Fit(*fits.read_model(fields, rows))
    vars(fit)["log_evidence"] = fields.number("log_evidence", finite=False)
    vars(fit)["forecast"] = fits.read_forecast(fields, rows, fit.model.size)
    return fit


def _read_average(fields: Fields, rows: Source) -> Average:
    automatic = fields.flag("automatic")
    members = [(_read_fit if automatic else _read_curve)(m, rows) for m in fields.parts("members")]
    fit = (AutomaticFit if automatic else Average)(members, fields.array("weights", len(members)))
    vars(fit).update(
        rss=fields.number("rss"), log_evidence=fields.number("log_evidence", finite=False)
    )
    return fit


def _read_stream(fields: Fields) -> Stream:
    stream = Stream.__new__(Stream)
    stream.__setstate__(saving.read_stream(fields))
    return stream
