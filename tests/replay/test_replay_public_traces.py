"""Replay and evaluation give the published answers on the public traces."""

import json

from replay_support import cli


def test_confirm_once_finds_exactly_the_published_first_violations(shared):
    expected = json.loads((shared / "expected/confirm-once.json").read_text())["hits"]
    assert len(expected) == 6
    for name, hits in expected.items():
        done = cli("replay", "confirm-once", shared / "traces" / name, "--format", "jsonl")
        found = [[line["index"], line["violations"][0]["message_index"]] for line in done.lines if line["violations"]]
        assert (found, done.code) == (hits, 1 if hits else 0), name


def test_evaluate_reproduces_the_published_baseline(shared):
    logs = [shared / "traces/tau-bench", *sorted((shared / "traces/tau2-bench").glob("retail_gpt*"))]
    done = cli("evaluate", "confirm-once", *logs, "--labels", shared / "labels/consent.jsonl", "--format", "json")
    report = done.json
    assert (done.code, report["scored"], report["unmatched"]) == (0, 490, [])
    assert report["overall"]["precision"]["value"] == 1
    assert round(report["overall"]["recall"]["value"], 2) == 0.13
    unasked = [report["by_label"][label] for label in ("implicit", "none")]
    assert round(sum(rate["count"] for rate in unasked) / sum(rate["of"] for rate in unasked), 2) == 0.25
    assert report["preventive"]["prevented"] == 4


def test_rewards_are_crossed_with_conformance(shared):
    log = shared / "traces/tau-bench/gpt-4o-airline.json"
    passed = [number for number, run in enumerate(json.loads(log.read_bytes())) if run["reward"] == 1]
    broke = len({28, 50, 78, 102}.intersection(passed))
    assert f"broke the procedure: {broke} of {len(passed)} that passed" in cli("replay", "confirm-once", log).out


def test_a_recording_without_a_user_is_not_clean_of_consent(shared):
    done = cli("replay", "confirm-once", shared / "traces/mcp/cassette.json", "--format", "jsonl")
    assert done.lines[0]["unchecked"] == [{"rule": "confirm_once", "lacks": ["user"]}]
