"""The command as a process, in front of small servers of our own."""

import json
import os
import signal
import subprocess
import sys

import pytest
from proxying import DESK, PROXY, call, feedback, line, replayed, request

from llmcontract import Contract
from llmcontract.cli.app import run
from llmcontract.integrations.proxy import frames, streams

ECHO = """
import json, sys
print("warming up", file=sys.stderr)
for line in sys.stdin.buffer:
    result = {"content": [{"type": "text", "text": line.decode()}]}
    print(json.dumps({"jsonrpc": "2.0", "id": json.loads(line)["id"], "result": result}), flush=True)
sys.exit(int(sys.argv[1]))
"""
STUBBORN = """
import json, os, signal, sys
signal.signal(signal.SIGTERM, getattr(signal, sys.argv[1]))
print(json.dumps({"jsonrpc": "2.0", "method": "pid", "params": [os.getpid()]}), flush=True)
signal.pause()
"""


def proxied(sent, *options, code=0, contract=DESK):
    command = [*PROXY, contract, *map(str, options), "--", sys.executable, "-c", ECHO, str(code)]
    done = subprocess.run(command, input=b"".join(map(line, sent)), capture_output=True, timeout=120)
    replies = {reply["id"]: reply for reply in map(json.loads, done.stdout.splitlines())}
    return done.returncode, replies, done.stderr.decode()


def test_output_errors_and_the_exit_code_are_the_servers_and_obligations_are_reported():
    code, replies, errors = proxied([call(1, "begin"), call(2, "forbidden"), call(3, "echo")], code=7)
    assert code == 7 and "warming up" in errors
    assert replies[3]["result"]["content"][0]["text"] == line(call(3, "echo")).decode()
    assert "banned" in feedback(replies[2]) and "llmcontract: forbidden was not run" in errors
    assert "not finished" in errors and "call commit" in errors


def test_large_messages_both_ways_at_once_do_not_jam():
    code, replies, _ = proxied([call(id, "echo", {"text": "x" * 500_000}) for id in range(20)])
    assert code == 0 and sorted(replies) == list(range(20))


def test_a_line_over_the_limit_is_skipped_to_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "MOST_BYTES", 200)
    hidden, after = line(call(1, "echo")), line(call(2, "echo"))
    (path := tmp_path / "in").write_bytes(hidden.strip() + b"\r" * 100_000 + hidden + after)
    with path.open("rb") as file:
        first, second = streams.lines(file.fileno())
    assert second == after
    with pytest.raises(frames.Rejected, match="over the limit"):
        frames.from_client(first, frames.strict_decoder())


def test_the_options_reach_the_guard_and_the_logs(tmp_path):
    record, audit = tmp_path / "new" / "record.jsonl", tmp_path / "audit.jsonl"
    options = ["--set", "cap=900", "--store", f"sqlite:///{tmp_path}/s.db", "--conversation", "c"]
    options += ["--record", record, "--audit", audit]
    _, first, _ = proxied([call(1, "once"), call(2, "pay", {"amount": 500})], *options)
    record.write_bytes(record.read_bytes().rstrip())
    _, second, _ = proxied([call(1, "once")], *options)
    assert not any("isError" in reply["result"] for reply in first.values())
    assert "just_once" in feedback(second[1])
    for log in (record, audit):
        assert replayed(Contract.load(DESK, set={"cap": 900}), log) == [[("once", "just_once", True)]]
    assert run(["audit", "verify", str(audit)]) == 0 and record.stat().st_mode & 0o077 == 0


def test_observing_reports_and_start_up_names_rules_that_need_a_chat(tmp_path):
    (path := tmp_path / "c.proto").write_text("event S = assistant event P = call pay protocol told = precedes(S, P)")
    _, replies, errors = proxied([call(1, "pay")], "--observe", contract=path)
    assert "isError" not in replies[1]["result"]
    assert "warning: told can never be satisfied over MCP" in errors and "pay was allowed, but" in errors


def test_a_call_that_cannot_be_recorded_does_not_run():
    if not os.path.exists("/dev/full"):
        pytest.skip("there is no /dev/full")
    code, replies, errors = proxied([call(1, "echo")], "--record", "/dev/full")
    assert (code, replies) == (2, {}) and "cannot be written" in errors and "Traceback" not in errors


@pytest.mark.parametrize(
    ("on_term", "ending", "code"),
    [("SIG_DFL", signal.SIGTERM, 143), ("SIG_IGN", signal.SIGINT, 130), ("SIG_DFL", None, 0)],
)
def test_the_server_never_outlives_the_proxy(on_term, ending, code):
    command = [*PROXY, DESK, "--", sys.executable, "-c", STUBBORN, on_term]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as proxy:
        (pid,) = json.loads(proxy.stdout.readline())["params"]
        proxy.send_signal(ending) if ending else proxy.stdin.close()
        assert proxy.wait(120) == code
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


@pytest.mark.parametrize("sent", [request(1, "initialize"), call(1, "echo")])
def test_a_slow_server_may_answer_after_the_input_ends_and_is_then_stopped(sent):
    hasty = "from llmcontract.integrations.proxy import relay; from llmcontract.cli.app import run; import sys; "
    hasty += "relay.PATIENCE, relay.PATIENCE_WITH_OPEN_REQUESTS = 0.1, 3600; sys.exit(run(sys.argv[1:]))"
    slow = "import signal, time; time.sleep(1)" + ECHO.replace("sys.exit(int(sys.argv[1]))", "signal.pause()")
    command = [sys.executable, "-c", hasty, "proxy", DESK, "--", sys.executable, "-c", slow]
    done = subprocess.run(command, input=line(sent), capture_output=True, timeout=120)
    assert done.returncode == 0 and json.loads(done.stdout)["id"] == 1


def test_the_proxy_ends_with_its_server_though_the_client_stays():
    command = [*PROXY, DESK, "--", sys.executable, "-c", "import os; os.kill(os.getpid(), 9)"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as proxy:
        assert (proxy.wait(120), proxy.stderr.read()) == (137, b"")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "name one server"),
        (["--url", "http://127.0.0.1/", "--", "x"], "name one server"),
        (["--url", "localhost/mcp"], "whole address"),
        (["--url", "http://127.0.0.1/", "--header", "token"], "NAME: VALUE"),
        (["--header", "A: b", "--", "x"], "goes with --url"),
        (["--store", "sqlite:///s.db", "--", "x"], "needs --conversation"),
        (["--store", "sqlite:///.", "--conversation", "c", "--", "x"], "error: "),
        (["--record", "a", "--audit", "./a", "--", "x"], "a file each"),
        (["--record", "a", "--audit", "b", "--redact", "pin", "--", "x"], "keeps messages whole"),
        (["--set", "cpa=1", "--", "x"], "cpa"),
        (["--", "./no-such-server"], "`./no-such-server` cannot be started"),
    ],
)
def test_bad_usage_is_named_before_anything_starts(arguments, complaint, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    assert run(["proxy", DESK, *arguments]) == 2
    output, errors = capfd.readouterr()
    assert complaint in errors and not output and ("x` cannot be started" not in errors)
