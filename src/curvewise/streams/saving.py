"""A stream in a file: its settings, and the summary of its rows."""

from curvewise.data.columns import as_errors
from curvewise.models.basis import Basis
from curvewise.present.writing import Location
from curvewise.regression.merging.summary import Summary
from curvewise.regression.merging.tally import Tally
from curvewise.saving.fields import Fields, Record
from curvewise.saving.models import MODELS
from curvewise.saving.priors import PRIORS
from curvewise.saving.rows import TRIANGLES, read_source, write_source
from curvewise.saving.text import as_document, write_document
from curvewise.streams.settings import Settings, no_rows

FORMAT = "curvewise.stream"


def save_stream(settings: Settings, summary: Summary | None, dropped: int, path: Location) -> None:
    # The first rows have shown what a function does, and which names in a formula are columns.
    model = (
        settings.model if summary is None or isinstance(settings.model, Basis) else summary.model
    )
    frozen = {"columns": model.columns, "origin": model.origin} if model.is_bound else None
    sigma = as_errors(settings.sigma, "sigma", summary.tally.labels.y_unit if summary else "")
    body = {
        "model": MODELS.write(model),
        "frozen": frozen,
        "prior": PRIORS.write(settings.prior.given),
        "sigma": None if sigma is None else float(sigma),
        "forget": settings.forget,
        "rescale": settings.rescale,
        "dropped": dropped,
        "summary": summary and _write_summary(summary),
    }
    write_document(as_document(FORMAT, body), path)


def read_stream(fields: Fields) -> tuple[Settings, Summary | None, int]:
    rows = None
    if fields.has("frozen"):
        frozen = fields.part("frozen")
        rows = no_rows(frozen.whole("columns", 1), frozen.optional("origin", frozen.date))
    model = MODELS.read(fields.part("model"), rows)
    if rows is None and fields.has("prior") and fields.part("prior").text("kind") == "posterior":
        raise fields.wrong("frozen", "given with a posterior")
    settings = Settings.checked(
        model,
        fields.optional("sigma", fields.positive),
        PRIORS.read_optional(fields, "prior", model),
        fields.number("forget"),
        fields.flag("rescale"),
    )
    summary = _read_summary(fields.part("summary")) if fields.has("summary") else None
    if summary is not None and not model.is_like(summary.model):
        raise fields.wrong("summary", "one of the stream's model")
    return settings, summary, fields.whole("dropped")


def _write_summary(summary: Summary) -> Record:
    return write_source(summary.tally.source()) | {
        "model": MODELS.write(summary.model),
        "window": summary.window,
        "level": summary.level,
        "triangle": TRIANGLES.write(summary.triangle),
    }


def _read_summary(fields: Fields) -> Summary:
    rows = read_source(fields)
    if not isinstance(model := MODELS.read(fields.part("model"), rows), Basis):
        raise fields.wrong("model", "a basis")
    triangle = TRIANGLES.read(fields.part("triangle"), model)
    return Summary(model, triangle, fields.number("level"), fields.span("window"), Tally.of(rows))
