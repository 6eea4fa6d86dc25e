"""One conversation: its transcript, beside each finding and the path that led to it."""

from collections import Counter
from collections.abc import Callable, Iterator

from llmcontract.projection.observation import Observation
from llmcontract.replay.outcome import NEWLY_ALLOWED, Finding, Outcome
from llmcontract.replay.reports import wording
from llmcontract.replay.reports.html.markup import Html, tag
from llmcontract.replay.reports.wording import Line, one_line, plural

MAX_FINDINGS_SHOWN = 20  # of one conversation
MAX_TURN_CHARACTERS = 4_000
MAX_RESULT_CHARACTERS = 1_200
_AROUND = 60  # observations shown on each side of a finding
_PREVIEW_CHARACTERS = 110


def case(outcome: Outcome, group: str, draw: Callable[[Finding], str]) -> Html:
    findings = wording.some_findings(outcome, MAX_FINDINGS_SHOWN)
    hidden = len(outcome.findings) - len(findings)
    panels = tag(
        "div.findings",
        (_panel(finding, draw, number == 0) for number, finding in enumerate(findings)),
        tag("p.note", f"And {hidden:,} more, which --format jsonl lists.") if hidden else None,
        (tag("p.note", note) for note in wording.not_checkable(outcome)),
    )
    return tag(
        "details.case",
        _summary(outcome),
        tag("div.body", tag("ol.transcript", _transcript(outcome), tabindex=0), panels),
        data_rules=" ".join(dict.fromkeys(finding.rule for finding in outcome.findings)),
        data_group=group,
        data_benchmark={True: "passed", False: "failed", None: None}[outcome.passed],
    )


def _tone(finding: Finding) -> str:
    return "good" if finding.change == NEWLY_ALLOWED else "bad" if finding.action == "block" else "doubt"


def _summary(outcome: Outcome) -> Html:
    counts = Counter((finding.rule, _tone(finding)) for finding in outcome.findings)
    chips = (tag(f"span.chip.{tone}", rule, f" ×{n}" if n > 1 else None) for (rule, tone), n in counts.items())
    file = one_line(outcome.file.replace("\\", "/").rpartition("/")[2], 80)
    name = tag(
        "span.name",
        tag("b", f"Conversation {outcome.index}"),
        tag("small", " · ".join([file, *wording.traits(outcome)])),
    )
    return tag("summary", name, tag("span.chips", chips), title=wording.title(outcome))


def _transcript(outcome: Outcome) -> Iterator[Html]:
    remaining = len(outcome.observations or ())
    for line in wording.excerpt(outcome, MAX_FINDINGS_SHOWN, _AROUND, _AROUND):
        if line.skipped:
            yield tag("li.gap", f"{plural(line.skipped, 'step')} left out")
        remaining -= line.skipped + 1
        yield _entry(line)
    if remaining > 0:
        yield tag("li.gap", f"{plural(remaining, 'step')} left out")


def _entry(line: Line) -> Html:
    seen, findings, _ = line
    source = seen.source if seen else "finish"
    speaker = tag("span.speaker", source, tag("small", str(seen.message_index)) if seen else None)
    flags = (tag("span.flag", " · ".join([f"✗ {finding.rule}", *wording.tags(finding)])) for finding in findings)
    said = tag("div.said", _content(seen) if seen else "The conversation ends.", flags)
    if findings:
        return tag(f"li.{source}.marked.{_tone(findings[0])}", speaker, said, data_position=findings[0].position)
    return tag(f"li.{source}", speaker, said)


def _content(seen: Observation) -> Html:
    text = wording.content(seen).replace("\r\n", "\n")
    if seen.source == "call":
        return tag("code", tag("b", seen.tool[:200]), _cut(text[len(seen.tool) :], MAX_TURN_CHARACTERS))
    if seen.source in ("user", "assistant"):
        return tag("p", _cut(text.strip(), MAX_TURN_CHARACTERS))
    if len(text) <= _PREVIEW_CHARACTERS:
        return tag("code", text or "(empty)")
    preview = tag("summary", tag("code", one_line(text, _PREVIEW_CHARACTERS)))
    return tag("details", preview, tag("code", _cut(text, MAX_RESULT_CHARACTERS)))


def _cut(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}\n[… {len(text) - most:,} characters left out …]\n{text[-most // 2 :]}"


def _panel(finding: Finding, draw: Callable[[Finding], str], is_first: bool) -> Html:
    where = " · ".join([wording.place(finding), *wording.tags(finding)])
    svg = draw(finding)
    return tag(
        f"details.finding.{_tone(finding)}",
        tag("summary", tag("code", finding.rule), tag("small", where)),
        tag("p.sentence", finding.sentence) if finding.sentence and not svg else None,  # a diagram has it too
        tag("p.reason", _with_code(_cut(finding.reason, MAX_TURN_CHARACTERS))),
        tag("p.note", _with_code(finding.remedy)) if finding.remedy else None,
        tag("figure", Html(svg)) if svg else None,
        data_rule=finding.rule,
        data_position=finding.position,
        open=is_first,
    )


def _with_code(text: str) -> list[str]:
    """Reasons quote conditions in backticks."""
    parts = text.split("`")
    return (
        [tag("code", part) if number % 2 else part for number, part in enumerate(parts)] if len(parts) % 2 else [text]
    )
