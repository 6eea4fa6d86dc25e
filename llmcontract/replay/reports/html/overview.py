"""The top of the page: the headline figures, the chart of rules against groups, and rewards."""

from collections.abc import Iterator
from math import ceil

from llmcontract.replay.outcome import NEWLY_ALLOWED, NEWLY_BLOCKED
from llmcontract.replay.rates import Rate, percent
from llmcontract.replay.reports import wording
from llmcontract.replay.reports.html.markup import Html, joined, tag
from llmcontract.replay.reports.wording import one_line, plural
from llmcontract.replay.totals import NO_VALUE, Tally, Totals

MAX_CHART_GROUPS = 24
_NAME_PIXELS, _BAR_PIXELS = 200, 140  # the columns are equally wide, so that their bars compare


def overview(totals: Totals) -> Html:
    program = totals.program
    header = tag(
        "header",
        tag("p.eyebrow", "llmcontract replay"),
        tag("h1", program.name),
        tag("p.lede", program.description) if program.description else None,
        tag("p.conclusion", wording.conclusion(totals)),
    )
    sections = [_changes(totals)] if totals.comparing else [_chart(totals), _rewards(totals.all)]
    return joined(header, tag("div.tiles", _tiles(totals)), _caveats(totals), sections)


def _tiles(totals: Totals) -> Iterator[Html]:
    def tile(figure: str, caption: str, detail: str, tone: str = "") -> Html:
        return tag(f"div.tile.{tone}", tag("b", figure), tag("span", caption), tag("small", detail))

    tally = totals.all
    scope = f"{plural(totals.calls, 'call')} in {plural(totals.files, 'file')}"
    yield tile(f"{tally.conversations:,}", "conversations", scope)
    if totals.comparing:
        yield tile(f"{totals.changes[NEWLY_BLOCKED]:,}", NEWLY_BLOCKED, "stopped by the new contract only", "bad")
        yield tile(f"{totals.changes[NEWLY_ALLOWED]:,}", NEWLY_ALLOWED, "stopped by the old contract only", "good")
        return
    if (rate := tally.rate()).value is not None:
        yield tile(percent(rate.value), "broke a rule", _counts(rate), "bad" if rate.hits else "good")
    if (passed := tally.broke_among(True)).total:
        detail = f"of {passed.total:,} that passed"
        yield tile(
            f"{passed.hits:,}", "passed the benchmark, broke the procedure", detail, "bad" if passed.hits else ""
        )
    if unchecked := tally.statuses["unchecked"]:
        yield tile(f"{unchecked:,}", "could not be fully checked", "the log lacks what a rule reads", "doubt")
    broken = f"{len(totals.broken_rules):,} of {len(totals.rules):,}"
    yield tile(broken, "rules were broken", plural(tally.violations.total(), "violation"))


def _counts(rate: Rate) -> str:
    low, high = rate.interval
    return f"{rate.hits:,} of {rate.total:,}; 95% interval {low * 100:.0f}–{high * 100:.0f}%"


def _caveats(totals: Totals) -> Html | None:
    notes = [*wording.caveats(totals), *(warning[0].upper() + warning[1:] for warning in totals.warnings())]
    errors = tag("pre", "\n".join(totals.errors)) if totals.errors else None
    return tag("aside.caveats", (tag("p", note) for note in notes), errors) if notes else None


def _chart(totals: Totals) -> Html | None:
    held = wording.rules_held(totals)
    held_note = tag("p.note", held) if held else None
    if not totals.broken_rules:
        return held_note
    groups = totals.groups
    largest = set(sorted(groups, key=lambda name: -groups[name].conversations)[:MAX_CHART_GROUPS])
    shown = {name: tally for name, tally in groups.items() if name in largest and list(groups) != [NO_VALUE]}
    # With a single group, its column would repeat that of the whole.
    columns: dict[str | None, Tally] = {None: totals.all} if len(shown) != 1 else {}
    columns.update(shown.items())
    rules: list[str | None] = [*totals.broken_rules, None] if len(totals.broken_rules) > 1 else [*totals.broken_rules]
    highest = max(
        tally.rate(rule).interval[1] for rule in rules for tally in columns.values() if tally.rate(rule).total
    )
    scale = ceil(highest * 10) / 10
    sentences = {rule.name: rule.sentence for rule in totals.program.rules}

    def heading(name: str | None, tally: Tally) -> Html:
        label = "All" if name is None else f"no {totals.by}" if name == NO_VALUE else one_line(name, 80)
        return tag("th", label, tag("small", plural(tally.conversations, "conversation")), scope="col")

    def row(rule: str | None) -> Html:
        name = tag("code", rule) if rule else "Any rule"
        cells = (_bar(tally.rate(rule), scale, rule, group) for group, tally in columns.items())
        head = tag("th", name, tag("small", sentences.get(rule or "")), scope="row")
        return tag("tr" if rule else "tr.total", head, cells)

    table = tag(
        "table",
        tag("thead", tag("tr", tag("th", "Rule"), (heading(name, tally) for name, tally in columns.items()))),
        tag("tbody", map(row, rules)),
        style=f"min-width:{_NAME_PIXELS + _BAR_PIXELS * len(columns)}px",
    )
    cut = f" These are the {len(shown)} largest of {len(groups):,} groups." if len(groups) > MAX_CHART_GROUPS else ""
    legend = (
        f"The share of conversations that broke each rule, on a scale to {scale:.0%}. The thin line is the 95% "
        f"interval. Choose a bar to see its conversations.{cut}"
    )
    title = f"Rules by {totals.by}" if shown else "Rules"
    return tag("section", tag("h2", title), tag("p.note", legend), tag("div.chart", table), held_note, id="chart")


def _bar(rate: Rate, scale: float, rule: str | None, group: str | None) -> Html:
    if rate.value is None:
        return tag("td", tag("small", "not checkable"))
    low, high = (bound / scale for bound in rate.interval)
    track = tag(
        "span.track",
        tag("span.bar", style=f"width:{rate.value / scale:.1%}"),
        tag("span.whisker", style=f"left:{low:.1%};width:{high - low:.1%}"),
    )
    figure = tag("span.figure", tag("b", percent(rate.value)), tag("small", f"{rate.hits:,}/{rate.total:,}"))
    button = tag("button", figure, track, title=_counts(rate), data_rule=rule, data_group=group, disabled=not rate.hits)
    return tag("td", button)


def _rewards(tally: Tally) -> Html | None:
    if not tally.scored:
        return None
    names = {"violated": "broke the procedure", "unchecked": "not fully checked", "clean": "kept the procedure"}
    most = max(tally.broke_among(passed).total for passed in (True, False))

    def row(passed: bool) -> Html:
        counts = {status: count for status in names if (count := tally.scored[passed, status])}
        parts = (
            tag(f"span.{status}", style=f"width:{count / most:.2%}", title=f"{count:,} {names[status]}")
            for status, count in counts.items()
        )
        keys = (
            tag(f"span.key.{status}", tag("b", f"{count:,}"), f" {names[status]}") for status, count in counts.items()
        )
        head = tag(
            "div",
            tag("b", "Passed" if passed else "Failed"),
            tag("small", plural(sum(counts.values()), "conversation")),
        )
        return joined(head, tag("div", tag("div.stack", parts), tag("div.keys", keys)))

    note = "A benchmark scores the outcome, with a pass at a reward of 1. The contract checks how the agent got there."
    body = tag("div.rewards", row(True), row(False))
    return tag("section", tag("h2", "Benchmark against procedure"), tag("p.note", note), body, id="rewards")


def _changes(totals: Totals) -> Html | None:
    head, *rows = wording.rule_table(totals)
    table = tag(
        "table",
        tag("thead", tag("tr", (tag("th", name.capitalize()) for name in head))),
        tag(
            "tbody", (tag("tr", tag("th", tag("code", rule)), (tag("td", n) for n in counts)) for rule, *counts in rows)
        ),
    )
    return tag("section", tag("h2", "Changes by rule"), tag("div.chart", table), id="chart") if rows else None
