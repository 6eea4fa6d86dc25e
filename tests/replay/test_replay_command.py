"""What `llmcontract replay` finds, and how it exits."""

import gzip
import json
import subprocess
import sys

import pytest
from conftest import ROOT
from replay_support import BAD, GOOD, call, cli, result, says, user, write_contract, write_log

PAY = """
let limit = 100
event Pay = call pay
event Audit = call audit
require small "Pay little." on Pay = amount <= limit
protocol audited = responds(Pay, Audit)
"""


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "log.jsonl", GOOD, BAD, GOOD)


@pytest.fixture
def pay(tmp_path):
    return write_contract(tmp_path / "pay.proto", PAY)


def test_the_example_has_one_violation_shown_in_context():
    done = cli("replay", "confirm-once", ROOT / "examples/conversations.jsonl")
    assert (done.code, done.err) == (1, "")
    lines = done.out.splitlines()
    (marked,) = [number for number, line in enumerate(lines) if line.startswith("✗")]
    assert "cancel_reservation" in lines[marked] and "confirm_once" in lines[marked + 1]
    assert "What would I get back" in done.out and "Boston" not in done.out
    assert lines[-1] == "1 of 3 conversations broke a rule (1 violation)."


def test_jsonl_has_a_line_for_each_conversation(tmp_path):
    two_calls = {"role": "assistant", "tool_calls": call("look")["tool_calls"] + call("modify_it")["tool_calls"]}
    messages = [{"role": "system", "content": "Help."}, user("Hi"), two_calls]
    log = write_log(tmp_path / "log.jsonl", GOOD, {"model": "m", "reward": 0.0, "messages": messages})
    clean, broken = cli("replay", "confirm-once", log, "--format", "jsonl").lines
    assert (clean["status"], clean["violations"]) == ("clean", [])
    expected = {"file": str(log), "index": 1, "id": "1", "calls": 2, "meta": {"model": "m", "reward": 0.0}}
    assert broken.items() >= expected.items()
    expected = {"rule": "confirm_once", "kind": "order", "action": "block", "message_index": 2, "call_index": 1}
    assert broken["violations"][0].items() >= (expected | {"tool": "modify_it"}).items()


def test_a_clean_log_exits_0(tmp_path):
    done = cli("replay", "confirm-once", write_log(tmp_path / "log.jsonl", GOOD))
    assert (done.code, done.out.splitlines()[-1]) == (0, "No violations in 1 conversation.")


def test_bad_input_is_named_and_the_rest_still_runs(log, tmp_path):
    torn = tmp_path / "torn.jsonl"
    torn.write_text(f"{json.dumps({'messages': GOOD})}\n{{oops\n{json.dumps({'messages': BAD})}\n")
    done = cli("replay", "confirm-once", tmp_path / "absent.json", torn, log, "--format", "jsonl")
    assert done.code == 2
    assert [line["index"] for line in done.lines] == [0, 2, 0, 1, 2]
    assert "absent.json: no such file" in done.err and "torn.jsonl: line 2" in done.err
    assert "2 inputs could not be read" in done.err


def test_obligations_are_checked_at_the_finish(pay, tmp_path):
    log = write_log(tmp_path / "log.jsonl", [user("Pay."), call("pay", amount=5)])
    (violation,) = cli("replay", pay, log, "--format", "jsonl").lines[0]["violations"]
    assert (violation["rule"], violation["kind"], violation["message_index"]) == ("audited", "unfinished", None)
    assert "The conversation ends." in cli("replay", pay, log).out


def test_rule_and_set(pay, tmp_path):
    log = write_log(tmp_path / "log.jsonl", [user("Pay."), call("pay", amount=500)])
    assert cli("replay", pay, log, "--rule", "small").code == 1
    assert cli("replay", pay, log, "--rule", "small", "--set", "limit=500").code == 0
    done = cli("replay", pay, log, "--rule", "smal")
    assert done.code == 2 and "did you mean `small`" in done.err


def test_from_overrides_detection(log):
    assert cli("replay", "confirm-once", log, "--from", "openai-chat").code == 1
    assert cli("replay", "confirm-once", log, "--from", "tau2-bench").code == 2


def test_standard_input(log):
    command = [sys.executable, "-m", "llmcontract", "replay", "confirm-once", "-", "--format", "jsonl"]
    done = subprocess.run(command, input=gzip.compress(log.read_bytes()), capture_output=True)
    assert [json.loads(line)["status"] for line in done.stdout.splitlines()] == ["clean", "violated", "clean"]


def test_a_contract_that_matches_nothing_is_warned_about(log, pay, tmp_path):
    assert "no event of pay matched anything" in cli("replay", pay, log).err
    other = write_log(tmp_path / "other.jsonl", [user("Yes."), call("cancelReservation")])
    assert "matched any tool call" in cli("replay", "confirm-once", other).err
    assert "warning" not in cli("replay", "confirm-once", other, log).err


def test_by_tabulates_rules_against_a_field(tmp_path):
    runs = [("a", GOOD, 1), ("a", BAD, 1), ("a", BAD, 0), ("b", GOOD, 1)]
    log = write_log(tmp_path / "log.jsonl", *({"model": m, "messages": c, "reward": r} for m, c, r in runs), GOOD)
    totals = cli("replay", "confirm-once", log, "--by", "model", "--format", "json").json["totals"]
    rates = {name: group["rules"]["confirm_once"]["rate"] for name, group in totals["by"]["groups"].items()}
    assert {name: (rate["count"], rate["of"]) for name, rate in rates.items()} == {
        "a": (2, 3), "b": (0, 1), "(none)": (0, 1),
    }  # fmt: skip
    assert totals["rewards"]["passed"] == {"clean": 2, "violated": 1, "unchecked": 0}
    assert "66.7% (21–94)" in cli("replay", "confirm-once", log, "--by", "model").out
    assert "66.7% (21–94)" in cli("replay", "confirm-once", log, "--by", "model", "--format", "jsonl").err
    assert "did you mean `model`" in cli("replay", "confirm-once", log, "--by", "modle").err


def test_groups_past_the_limit_are_counted_together(tmp_path, monkeypatch):
    monkeypatch.setattr("llmcontract.replay.totals.MAX_GROUPS", 2)
    log = write_log(tmp_path / "log.jsonl", *({"task": n, "messages": GOOD} for n in (10, 9, 8, 7, 9)))
    groups = cli("replay", "confirm-once", log, "--by", "task", "--format", "json").json["totals"]["by"]["groups"]
    assert [(name, group["conversations"]) for name, group in groups.items()] == [("9", 2), ("10", 1), ("(other)", 2)]


def test_the_output_file_names_the_format_and_is_never_a_log(log, tmp_path):
    before = log.read_bytes()
    for output, path in ((log, log), (log, tmp_path), (tmp_path / "new.json", tmp_path)):
        done = cli("replay", "confirm-once", path, "-o", output)
        assert done.code == 2 and "would be read as one of the logs" in done.err
    assert log.read_bytes() == before and not (tmp_path / "new.json").exists()
    for _ in range(2):
        assert cli("replay", "confirm-once", tmp_path, "-o", tmp_path / "report.csv").out == ""
    assert (tmp_path / "report.csv").read_text().count("file,index,id") == 1


def test_a_refused_call_in_an_audit_log_counts_for_nothing(tmp_path):
    from llmcontract import Contract

    rules = "event Pay = call pay\nrequire small on Pay = amount < 10\nprotocol once = at_most(1, Pay)"
    contract = write_contract(tmp_path / "once.proto", rules)
    guard = Contract.load(contract).guard(conversation="c", audit=tmp_path / "audit.jsonl")
    assert not guard.call("pay", {"amount": 50}) and guard.call("pay", {"amount": 5})
    (line,) = cli("replay", contract, tmp_path / "audit.jsonl", "--format", "jsonl").lines
    assert [(each["rule"], each["refused"]) for each in line["violations"]] == [("small", True)]


class TestAgainst:
    @pytest.fixture
    def changes(self, tmp_path):
        log = write_log(
            tmp_path / "log.jsonl", *([user("Pay."), call("pay", amount=n), result()] for n in (5, 50, 500))
        )

        def changes(new, old, *options):
            new, old = (
                write_contract(tmp_path / name, f"event Pay = call pay\n{text}")
                for name, text in (("new.proto", new), ("old.proto", old))
            )
            done = cli("replay", new, log, "--against", old, "--format", "jsonl", *options)
            found = [(line["index"], each["change"], each["rule"]) for line in done.lines for each in line["changes"]]
            return found, done.code

        return changes

    def test_lists_both_directions(self, changes):
        found = changes("require floor on Pay = amount > 10", "require cap on Pay = amount < 100")
        assert found == ([(0, "newly blocked", "floor"), (2, "newly allowed", "cap")], 1)

    def test_a_call_that_both_block_is_no_change(self, changes):
        assert changes("require a on Pay = amount < 100", "require b on Pay = amount < 200") == ([], 0)

    @pytest.mark.parametrize("weaker", ["warn", "ask"])
    def test_the_action_counts(self, changes, weaker):
        rule = "require cap on Pay = amount < 100"
        assert changes(rule, f"{rule} else {weaker}")[0] == [(2, "newly blocked", "cap")]
        assert changes(f"{rule} else {weaker}", rule)[0] == [(2, "newly allowed", "cap")]

    def test_a_name_need_only_be_known_to_one(self, changes):
        new, old = "let cap = 1\nrequire fresh_rule on Pay = amount < cap", "require gone on Pay = amount < 10"
        assert changes(new, old, "--set", "cap=100", "--rule", "fresh_rule")[0] == [(2, "newly blocked", "fresh_rule")]
        assert changes(new, old, "--set", "cop=100") == changes(new, old, "--rule", "neither") == ([], 2)

    def test_a_rule_that_cannot_be_checked_allows_nothing(self, changes):
        assert changes("require late on Pay = @time > 0", "require cap on Pay = amount < 100") == ([], 1)


class TestWhatALogLacks:
    @pytest.fixture
    def check(self, tmp_path):
        def check(rules, messages, *options):
            contract = write_contract(tmp_path / "c.proto", f"event Pay = call pay\n{rules}")
            done = cli("replay", contract, write_log(tmp_path / "log.jsonl", messages), "--format", "jsonl", *options)
            (line,) = done.lines
            unchecked = {each["rule"]: each["lacks"] for each in line["unchecked"]}
            return unchecked, [each["message_index"] for each in line["violations"]], done.code

        return check

    def test_user_turns(self, check):
        rules = "event Yes = user\nprotocol asked = precedes(Yes, Pay)"
        assert check(rules, [call("pay")]) == ({"asked": ["user"]}, [], 1)
        assert check(rules, [call("pay")], "--allow-unchecked") == ({"asked": ["user"]}, [], 0)

    def test_times_are_never_filled_in_with_the_present(self, check):
        assert check("require late on Pay = @time > 0", [user("Go."), call("pay")]) == ({"late": ["time"]}, [], 1)
        assert check("require late on finish = @time > 0", [user("Go.")]) == ({"late": ["time"]}, [], 1)

    def test_a_lack_that_no_rule_meets_does_not_matter(self, check):
        assert check("require late on Pay = @time > 0", [user("Go."), call("look")]) == ({}, [], 0)

    def test_a_verdict_that_needed_no_time_stands(self, check):
        rules = "require both on Pay = amount < 10 and @time > 0"
        assert check(rules, [call("pay", amount=1), call("pay", amount=50)]) == ({"both": ["time"]}, [1], 1)

    def test_arguments(self, check):
        bare = {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": {"name": "pay"}}]}
        rules = "require small on Pay = amount < 10\nprotocol once = at_most(1, Pay)"
        assert check(rules, [user("Go."), call("pay", amount=1), bare]) == ({"small": ["arguments"]}, [2], 1)

    def test_results_that_reach_a_rule_through_memory(self, check):
        rules = """
            event Balance = result balance
            event Think = call think
            remember balance = amount on Balance
            remember budget = $balance ?? 0 on Think
            require covered on Pay = amount <= ($budget ?? 0)
            require positive on Pay = amount > 0
        """
        messages = [user("Go."), call("pay", amount=1), call("balance"), call("think"), call("pay", amount=1)]
        assert check(rules, messages) == ({"covered": ["results"]}, [1], 1)

    def test_the_text_report_does_not_call_it_clean(self, tmp_path):
        out = cli("replay", "confirm-once", write_log(tmp_path / "log.jsonl", [says("Hi."), call("modify_it")])).out
        assert "Not checkable in 1 conversation with no user turns: confirm_once." in out
        assert "No violations" not in out and "Never broken" not in out


def test_a_report_never_replaces_a_contract(log, tmp_path):
    text = "event Pay = call pay\nprotocol no = never(Pay)\n"
    for name in ("rules.proto", "rules.txt"):
        contract = write_contract(tmp_path / name, text)
        assert cli("replay", contract, log, "-o", contract).code == 2
        assert contract.read_text() == text


@pytest.mark.parametrize("command", [("replay",), ("evaluate", "--sample", 1)])
def test_swapped_arguments_are_explained(command, log):
    done = cli(*command, log, "confirm-once")
    assert done.code == 2 and "the contract comes first" in done.err
