"""Processes and clusters give the same report as one process, and memory does not grow with the logs."""

import os
import socket
import subprocess
import sys
import tracemalloc
from contextlib import suppress

import pytest
from conftest import ROOT
from replay_support import BAD, GOOD, cli, write_log

from llmcontract.replay.reports import REPORT_FORMATS


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("llmcontract.traces.batch.BATCH_BYTES", 4_000)
    monkeypatch.setattr("llmcontract.traces.framing.BLOCK_BYTES", 4_000)


@pytest.fixture
def logs(tmp_path):
    first = write_log(
        tmp_path / "a.jsonl", *({"model": f"m{n % 2}", "messages": GOOD if n % 7 else BAD} for n in range(90))
    )
    first.write_text(first.read_text() + "{torn\n" + first.read_text())
    return first, tmp_path / "absent.json", write_log(tmp_path / "b.jsonl", BAD, GOOD)


def test_conversations_keep_their_numbers_across_batches(logs):
    lines = cli("replay", "confirm-once", *logs, "--format", "jsonl", "--jobs", 3).lines
    assert [line["index"] for line in lines] == [*range(90), *range(91, 181), 0, 1]
    assert all(line["id"] == str(line["index"]) for line in lines)


@pytest.mark.parametrize("format", REPORT_FORMATS)
def test_jobs_change_nothing(logs, format):
    command = ("replay", "confirm-once", *logs, "--format", format, "--details", 8)
    assert cli(*command, "--jobs", 2) == cli(*command)


def test_a_cluster_changes_nothing(logs):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        for options in (("--format", "jsonl"), ("--format", "html"), ("--against", "payments")):
            command = ("replay", "confirm-once", *logs, *options)
            assert cli(*command, "--scheduler", cluster.scheduler_address) == cli(*command)


def test_a_bad_scheduler_is_one_message(logs, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("llmcontract.replay.sweep.CONNECT_SECONDS", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))  # ours, and not listening
        for address in ("nonsense://", f"tcp://127.0.0.1:{reserved.getsockname()[1]}"):
            done = cli("replay", "confirm-once", logs[0], "--scheduler", address, "--format", "json")
            assert (done.code, done.out) == (2, "") and "cannot reach a Dask scheduler" in done.err
    assert "not both" in cli("replay", "confirm-once", logs[0], "--scheduler", "nonsense://", "--jobs", 2).err


@pytest.mark.parametrize("format", REPORT_FORMATS)
def test_memory_does_not_grow_with_the_log(format, tmp_path):
    def peak(count):
        log = write_log(tmp_path / "log.jsonl", *[BAD] * count)
        tracemalloc.start()
        done = cli("replay", "confirm-once", log, "--format", format, "--details", 3, "-o", tmp_path / "report")
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert f"{count:,} of {count:,}" in done.err
        return most

    peak(1)
    assert peak(700) - peak(100) < 600 * 200  # an outcome alone takes several times as many bytes


def test_a_terminal_gets_a_progress_bar(logs):
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    program = "import llmcontract.replay.progress as p, llmcontract.cli as c; p.QUIET_SECONDS = 0; c.main()"
    command = [sys.executable, "-c", program, "replay", "confirm-once", logs[2], "--format", "jsonl"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    screen = b""
    with suppress(OSError):  # how Linux says that the other end has closed
        while data := os.read(ours, 4096):
            screen += data
    os.close(ours)
    assert "━" in screen.decode() and len(done.stdout.splitlines()) == 2


def test_the_benchmark_runs():
    command = [sys.executable, ROOT / "benchmarks/scale.py", "--conversations", "50", "--rounds", "1"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert "as fast as one" in done.stdout, done.stderr
