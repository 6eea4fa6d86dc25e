"""Each report is well formed, tells the same story, and keeps a log's text as text."""

import csv
import io
import json
import re
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from replay_support import BAD, GOOD, call, cli, says, user, write_contract, write_log

from llmcontract.replay.reports import REPORT_FORMATS

CONTROLS = "\x1b[2J\x1b]0;title\x07\x00\x9b\u202e\ud83d\uffff\r"
MARKUP = "<script>alert(1)</script> ]]> ``` [a](https://example.com) \\| <b>b</b>"


@pytest.fixture
def mixed(tmp_path):
    """One conversation of each status, and a bad line."""
    log = write_log(tmp_path / "a log.jsonl", GOOD, {"model": "m", "reward": 1, "messages": BAD}, [call("modify_it")])
    log.write_text(log.read_text() + "{torn\n")
    return log


@pytest.fixture
def odd(tmp_path):
    text = CONTROLS + MARKUP
    messages = [user(text), says(text), call("pay" + text, note=text)]
    log = write_log(tmp_path / "log.jsonl", {"id": text, "model": text, "reward": float("nan"), "messages": messages})
    contract = write_contract(tmp_path / "c.proto", 'event Pay = call pay*\nrequire plain on Pay = note == ""')
    return lambda format, *options: cli("replay", contract, log, "--format", format, *options)


@pytest.mark.parametrize("format", REPORT_FORMATS)
@pytest.mark.parametrize("options", [(), ("--by", "model"), ("--against", "confirm-once")])
def test_no_control_character_gets_out(odd, format, options):
    done = odd(format, *options)
    assert done.code == 1 and "plain" in done.out
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e\ud800-\udfff\uffff]", done.out + done.err)


@pytest.mark.parametrize("format", REPORT_FORMATS)
def test_every_format_survives_having_nothing_to_report(format, tmp_path):
    done = cli("replay", "confirm-once", tmp_path / "absent.json", "--format", format, "--by", "model")
    assert done.code == 2 and "No conversation was checked." in done.out + done.err
    parse = {"json": json.loads, "sarif": json.loads, "junit": ElementTree.fromstring}.get(format, str)
    assert parse(done.out) is not None


def test_text_shows_escapes_as_they_would_be_typed(odd):
    assert r"\x1b[2J" in odd("text").out


def test_colour_is_only_for_those_who_ask(mixed, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("FORCE_COLOR", "1")
    coloured = cli("replay", "confirm-once", mixed).out
    monkeypatch.setenv("NO_COLOR", "1")
    assert coloured != re.sub(r"\x1b\[\d+m", "", coloured) == cli("replay", "confirm-once", mixed).out


def test_json_holds_the_lines_of_jsonl(mixed):
    report = cli("replay", "confirm-once", mixed, "--format", "json").json
    assert report["conversations"] == cli("replay", "confirm-once", mixed, "--format", "jsonl").lines
    totals = report["totals"]
    assert [totals[name] for name in ("clean", "violated", "unchecked", "errors")] == [1, 1, 1, 1]
    assert totals["rules"]["confirm_once"]["rate"]["of"] == 2
    assert "line 4" in report["errors"][0]


def test_json_is_strict(odd):
    assert json.loads(odd("jsonl").out, parse_constant=pytest.fail)["id"] == CONTROLS + MARKUP


def test_csv(mixed):
    rows = csv.DictReader(io.StringIO(cli("replay", "confirm-once", mixed, "--format", "csv").out))
    assert [(row["status"], row["kind"], row["message_index"]) for row in rows] == [
        ("clean", "", ""), ("violated", "order", "1"), ("unchecked", "unchecked", ""),
    ]  # fmt: skip
    rows = csv.DictReader(io.StringIO(cli("replay", "confirm-once", mixed, "--format", "csv", "--by", "model").out))
    assert [(row["value"], row["conversations"], row["checked"]) for row in rows] == [
        ("m", "1", "1"),
        ("(none)", "0", "1"),
    ]


@pytest.mark.parametrize("formula", ["=cmd()", "+1+1", "-1+1", "@SUM(A1)", "\t=cmd()", " =cmd()"])
def test_a_csv_cell_is_never_a_formula(formula, tmp_path):
    log = write_log(tmp_path / "log.jsonl", {"model": formula, "reward": -1, "messages": BAD})
    (row,) = csv.DictReader(io.StringIO(cli("replay", "confirm-once", log, "--format", "csv").out))
    assert (row["model"], row["reward"]) == (f"'{formula}", "-1")


def test_junit(mixed, odd):
    suite = ElementTree.fromstring(cli("replay", "confirm-once", mixed, "--format", "junit").out).find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "skipped", "errors")] == ["4", "1", "1", "1"]
    assert [[child.tag for child in case] for case in suite.iter("testcase")] == [
        [],
        ["failure"],
        ["skipped"],
        ["error"],
    ]
    assert "What is A1?" in suite.findtext("testcase/failure")
    assert "<script>" in ElementTree.fromstring(odd("junit").out).findtext(".//failure")


def test_sarif(mixed, odd):
    report = cli("replay", "confirm-once", mixed, "--format", "sarif").json
    (run,) = report["runs"]
    (result,) = run["results"]
    assert (report["version"], result["level"]) == ("2.1.0", "error")
    assert result["ruleId"] == run["tool"]["driver"]["rules"][0]["id"] == "confirm_once"
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"].endswith("/a%20log.jsonl")
    (invocation,) = run["invocations"]
    assert not invocation["executionSuccessful"]
    assert any("Not checkable" in note["message"]["text"] for note in invocation["toolExecutionNotifications"])
    assert "](" not in odd("sarif").json["runs"][0]["results"][0]["message"]["text"]


def test_markdown_renders_with_none_of_the_logs_markup(odd):
    page = MarkdownIt("commonmark").enable("table").render(odd("markdown", "--by", "model").out)
    allowed = {"h1", "h2", "p", "strong", "pre", "code", "table", "thead", "tbody", "tr", "th", "td"}
    assert set(re.findall(r"<(\w+)", page)) == allowed
    assert page.count("<table>") == 2 and page.count("&lt;script&gt;") >= 2


@pytest.mark.parametrize("format", ["text", "markdown", "junit", "html"])
def test_a_cap_on_details_is_stated_and_the_totals_stay_whole(format, tmp_path):
    log = write_log(tmp_path / "log.jsonl", *[BAD] * 9)
    out = cli("replay", "confirm-once", log, "--format", format, "--details", 5).out
    assert out.count("What is A1?") == 5
    assert "shown for 5 of 9 conversations" in out and "9 of 9 conversations broke a rule" in out


@pytest.mark.parametrize("format", ["text", "html"])
def test_a_rule_that_is_broken_often_does_not_hide_another(format, tmp_path):
    rules = "event A = call a\nevent B = call b\nprotocol often = never(A)\nprotocol rare = never(B)"
    log = write_log(tmp_path / "log.jsonl", [*[call("a")] * 80, call("b")])
    out = cli("replay", write_contract(tmp_path / "c.proto", rules), log, "--format", format).out
    assert "b is never allowed" in out and "more, which --format jsonl lists" in out


def test_sarif_points_at_the_line_and_has_no_placeholder(tmp_path):
    log = write_log(tmp_path / "a.jsonl", GOOD, GOOD, [user("Hi."), call("modify_{0}")])
    [found] = cli("replay", "confirm-once", log, "--format", "sarif").json["runs"][0]["results"]
    assert found["locations"][0]["physicalLocation"]["region"] == {"startLine": 3}
    assert "modify_{{0}}" in found["message"]["text"]


def test_text_explains_a_rule_once_in_a_conversation(tmp_path):
    log = write_log(tmp_path / "a.jsonl", [*BAD[:3], *BAD[1:3], call("modify_order")])
    out = cli("replay", "confirm-once", log).out
    assert [out.count(f"confirm_once{how}") for how in (": ", ", as above", ", again")] == [1, 1, 1]
