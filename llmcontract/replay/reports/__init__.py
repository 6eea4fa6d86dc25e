"""The report formats. Each is a module here, imported only when it is asked for."""

from collections.abc import Callable, Iterable
from importlib import import_module
from itertools import chain, islice

from llmcontract.errors import Error, LogError
from llmcontract.replay.outcome import Outcome
from llmcontract.replay.reports.base import Report

_HOMES = {
    "text": ("text", "TextReport"),
    "jsonl": ("data", "JsonLinesReport"),
    "json": ("data", "JsonReport"),
    "csv": ("data", "CsvReport"),
    "markdown": ("markdown", "MarkdownReport"),
    "junit": ("junit", "JUnitReport"),
    "sarif": ("sarif", "SarifReport"),
    "html": ("html", "HtmlReport"),
}
REPORT_FORMATS = tuple(_HOMES)


def report_class(format: str) -> type[Report]:
    if format not in _HOMES:
        raise Error(f"there is no report format `{format}`; there are {', '.join(REPORT_FORMATS)}")
    module, name = _HOMES[format]
    found: type[Report] = getattr(import_module(f"{__name__}.{module}"), name)
    return found


def fill(
    report: Report, items: Iterable[Outcome | LogError], on_error: Callable[[LogError], object] = lambda error: None
) -> None:
    """Writes a whole report, and leaves the counts in its `totals`."""
    items = iter(items)
    first = list(islice(items, 1))  # a run that cannot start leaves no half of a report
    report.begin()
    for item in chain(first, items):
        report.totals.add(item)
        if isinstance(item, LogError):
            report.add_error(item)
            on_error(item)
        else:
            report.add(item)
    report.end()
