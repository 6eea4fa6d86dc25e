"""An evaluation, for people."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from llmcontract.replay.evaluation.measures import Confusion
from llmcontract.replay.evaluation.prevention import FATES
from llmcontract.replay.evaluation.scoring import Evaluation, Item
from llmcontract.replay.reports.text import layout
from llmcontract.replay.reports.wording import one_line, plural

_UNMATCHED_SHOWN = 20


def render(evaluation: Evaluation, details: int, width: int, colour: bool) -> str:
    violating = one_line(", ".join(sorted(evaluation.violating))) or "no label"
    labelled = plural(len(evaluation.items), f"labelled {evaluation.unit}")
    sides = {True: "violation", False: "ok"}
    by_label = [
        [one_line(label, 40), sides[label in evaluation.violating], f"{rate.total:,}", f"{rate.hits:,}", str(rate)]
        for label, rate in evaluation.flagged_by_label.items()
    ]
    tables = [
        _scores("rule", {"any rule": evaluation.overall} | _rules_worth_a_row(evaluation)),
        _scores("file", _by_short_name(evaluation.by_file)),
        [["label", "counts as", f"{evaluation.unit}s", "flagged", "share"], *by_label],
    ]
    blocks = [
        *_disagreements(evaluation.disagreements, details),
        f"{one_line(evaluation.contract.name)} on {labelled}. Violations: {violating}. In brackets: 95% intervals.",
        *(layout(table, width, colour) for table in tables),
        "\n".join(_preventive(evaluation.prevention.to_dict())),
        _agreement(evaluation),
    ]
    return "\n\n".join(filter(None, blocks))


def _rules_worth_a_row(evaluation: Evaluation) -> dict[str, Confusion]:
    return {rule: confusion for rule, confusion in evaluation.by_rule.items() if confusion.precision.total}


def _by_short_name(files: Mapping[str, Confusion]) -> Mapping[str, Confusion]:
    short = {file.replace("\\", "/").rpartition("/")[2]: confusion for file, confusion in files.items()}
    return short if len(short) == len(files) else files


def _scores(head: str, confusions: Mapping[str, Confusion]) -> list[list[str]]:
    rows = [
        [one_line(name), *map(str, (each.precision, each.recall, each.f1, each.false_alarms))]
        for name, each in confusions.items()
    ]
    return [[head, "precision", "recall", "F1", "false alarms"], *rows]


def _disagreements(items: list[Item], most: int) -> Iterator[str]:
    for heading, is_violation in (("False alarms", False), ("Missed", True)):
        listed = [item for item in items if item.is_violation is is_violation]
        if not listed or not most:
            continue
        lines = [f"{heading} ({len(listed):,})"]
        for item in listed[:most]:
            lines.append(f"  {_place(item.place)}")
            lines.append("    " + one_line(f"labelled {item.label.label}: {item.label.why}".removesuffix(": ")))
            lines += ["    " + one_line(f"{finding.rule}: {finding.reason}") for finding in item.findings[:3]]
        if len(listed) > most:
            lines.append(f"  and {len(listed) - most:,} more; --details N or --format json lists them")
        yield "\n".join(lines)


def _place(place: Mapping[str, Any]) -> str:
    call = f", message {place['message_index']}, {place['tool']}" if "tool" in place else ""
    return one_line(f"{place['file']}, conversation {place['index']}{call}")


def _preventive(view: Mapping[str, Any]) -> Iterator[str]:
    if not view["conversations"]:
        return
    yield f"With the guard enforcing, of {plural(view['conversations'], 'labelled conversation')}:"
    names = {"over_blocked": "over-blocked", "correctly_passed": "correctly passed"}
    for fate, meaning in FATES.items():
        if view[fate] or fate != "undecided":
            yield f"  {names.get(fate, fate):<17}{view[fate]:>6,}   {meaning}"
    low, median, high = view["first_block"].values()
    if median is not None:
        yield f"  The first block came {median:.0%} of the way through (median; quartiles {low:.0%} and {high:.0%})."
    for name, latency in view["latency_us"].items():
        if latency["count"]:
            yield f"  Latency per {name}: p50 {latency['p50']:,.1f} µs, p99 {latency['p99']:,.1f} µs."


def _agreement(evaluation: Evaluation) -> str:
    agreement = evaluation.agreement
    if agreement is None:
        return ""
    if not agreement["items"]:
        return f"No {evaluation.unit} is labelled in more than one file, so there is no agreement to measure."
    on_labels, on_sides = (
        "undefined" if agreement[name] is None else f"{agreement[name]:.2f}" for name in ("kappa", "kappa_on_violation")
    )
    return (
        f"Agreement of {agreement['files']} label files on {plural(agreement['items'], evaluation.unit)}: "
        f"Fleiss' κ = {on_labels} on the labels, and {on_sides} on violation or not."
    )


def left_out(evaluation: Evaluation) -> Iterator[tuple[str, str]]:
    """Every label that the figures do not count, as an error or a warning."""
    unmatched = evaluation.matcher.unmatched()
    wrong = [each for each in unmatched if not each.elsewhere]
    for each in wrong[:_UNMATCHED_SHOWN]:
        yield "error", one_line(f"{each.label.place}: {each.problem}", 600)
    if wrong:
        more = "; --format json lists them all" if len(wrong) > _UNMATCHED_SHOWN else ""
        yield "error", f"{plural(len(wrong), 'label')} left out, for matching no {evaluation.unit}{more}"
    elsewhere = Counter(each.problem for each in unmatched if each.elsewhere)
    for problem, count in elsewhere.most_common(_UNMATCHED_SHOWN):
        yield "warning", f"{plural(count, 'label')} left out: {one_line(problem)}"
    if len(elsewhere) > _UNMATCHED_SHOWN:
        yield "warning", f"in all, {plural(elsewhere.total(), 'label')} left out, for logs that were not given"
    for problem, count in evaluation.unchecked.items():
        yield "warning", f"{plural(count, evaluation.unit)} left out: {problem}"
    if evaluation.tied:
        yield "warning", f"{plural(len(evaluation.tied), evaluation.unit)} left out: the label files are evenly split"
    if evaluation.blank:
        yield "warning", f"{plural(evaluation.blank, 'row')} left out: the `label` is not filled in"
