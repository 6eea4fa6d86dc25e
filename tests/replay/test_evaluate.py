"""`llmcontract evaluate`, on logs small enough to score in one's head."""

import csv
import io
import json
import unicodedata

import pytest
from replay_support import call, cli, user, write_contract, write_lines, write_log

from llmcontract.replay.evaluation.measures import Confusion, fleiss_kappa, percentile
from llmcontract.replay.rates import Rate

RULES = """
event Pay = call pay
require small on Pay = amount < 100
require positive on Pay = amount > 0
"""
AMOUNTS = [(500, 5), (5, 500), (0, 5), (5, 5), (500, 500)]
BAD, OK = "violation", "ok"
LABELS = [(BAD, OK), (BAD, BAD), (OK, OK), (OK, OK), (None, BAD)]
LOG = "réservations 1.jsonl"


def rows(labels=LABELS):
    return [
        {"file": LOG, "index": index, "message_index": number, "call_index": 0, "tool": "pay", "label": label}
        for index, pair in enumerate(labels)
        for number, label in enumerate(pair, 1)
        if label
    ]


def as_csv(records, delimiter=","):
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter).writerows([records[0], *(record.values() for record in records)])
    return stream.getvalue()


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    """Each set of labels is a list of records, or a file's bytes."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "logs").mkdir()
    write_log(tmp_path / "logs" / LOG, *([user("Pay."), *(call("pay", amount=n) for n in pair)] for pair in AMOUNTS))
    write_contract(tmp_path / "pay.proto", RULES)

    def evaluate(*label_sets, options=("--format", "json")):
        for number, labels in enumerate(label_sets):
            path = tmp_path / f"labels{number}"
            path.write_bytes(labels) if isinstance(labels, bytes) else write_lines(path, labels)
            options = (*options, "--labels", path.name)
        return cli("evaluate", "pay.proto", "logs", *options)

    return evaluate


def counts(confusion):
    return [confusion[name] for name in Confusion._fields]


def test_scores_overall_by_rule_and_by_file(evaluate):
    done = evaluate(rows())
    report = done.json
    assert (done.code, done.err, counts(report["overall"])) == (0, "", [3, 1, 1, 4])
    assert [report["overall"][name]["value"] for name in ("precision", "recall", "f1")] == [0.75] * 3
    assert {rule: counts(each) for rule, each in report["by_rule"].items()} == {
        "small": [3, 0, 1, 5], "positive": [0, 1, 4, 4],
    }  # fmt: skip
    assert report["by_file"] == {f"logs/{LOG}": report["overall"]}
    assert [(each["type"], each["index"]) for each in report["disagreements"]] == [("missed", 1), ("false_alarm", 2)]
    assert counts(evaluate(rows(), options=("--format", "json", "--rule", "small")).json["overall"]) == [3, 0, 1, 5]


def test_the_preventive_view_goes_by_the_first_block(evaluate):
    view = evaluate(rows()).json["preventive"]
    assert [view[fate] for fate in ("prevented", "missed", "over_blocked", "correctly_passed", "undecided")] == [1] * 5
    assert view["first_block"]["p50"] == pytest.approx(2 / 3)
    latency = view["latency_us"]["call"]
    assert latency["count"] == 7 and 0 < latency["p50"] <= latency["p99"]


def test_the_text_report(evaluate):
    out = evaluate(rows(), options=()).out
    for part in ("False alarms (1)", "conversation 1, message 1, pay", "75.0% (30–95)", "over-blocked", "p99"):
        assert part in out


def test_labels_on_conversations(evaluate):
    report = evaluate([{"id": index, "label": label} for index, label in enumerate([BAD, BAD, OK, BAD])]).json
    assert (report["unit"], counts(report["overall"])) == ("conversation", [2, 1, 1, 0])
    assert [report["preventive"][fate] for fate in ("prevented", "missed", "over_blocked")] == [2, 1, 1]


def test_which_labels_are_violations(evaluate):
    labels = rows([("Fraud", "fine"), ("typo", "fraud")])
    done = evaluate(labels)
    assert done.code == 2 and "line 1: is `fraud` a violation?" in done.err
    for named, expected in (("fraud", [2, 0, 0, 2]), ("FRAUD, typo", [2, 0, 1, 1])):
        assert counts(evaluate(labels, options=("--format", "json", "--violation", named)).json["overall"]) == expected
    assert "did you mean `fraud`" in evaluate(labels, options=("--violation", "fruad")).err
    assert evaluate(rows([(True, False)]), options=("--violation", "true", "--min-f1", "1")).code == 0


@pytest.mark.parametrize(
    ("flag", "limit", "code"),
    [
        ("--min-precision", "0.75", 0), ("--min-precision", "76%", 1), ("--min-recall", "0.8", 1),
        ("--min-f1", "75%", 0), ("--max-false-alarms", "20%", 0), ("--max-false-alarms", "0", 1),
        ("--min-recall", "80", 2), ("--min-recall", "nan", 2),
    ],
)  # fmt: skip
def test_thresholds_set_the_exit_code(evaluate, flag, limit, code):
    assert evaluate(rows(), options=(flag, limit)).code == code


def test_an_undefined_measure_meets_no_threshold(evaluate):
    assert evaluate(rows([(None, OK)]), options=("--min-recall", "0")).code == 1


@pytest.mark.parametrize(
    ("change", "problem", "code"),
    [
        ({"file": "other.json"}, "other.json is not among the logs", 0),
        ({"file": f"elsewhere/{LOG}"}, "is not among the logs", 0),
        ({"index": 99}, "has no conversation 99", 2),
        ({"message_index": 0}, "has no call", 2),
        ({"call_index": 1}, "has no call 1", 2),
        ({"tool": "refund"}, "calls pay, not refund", 2),
    ],
)
def test_a_label_that_matches_nothing_is_reported(evaluate, change, problem, code):
    done = evaluate([*rows(), rows()[0] | change])
    (unmatched,) = done.json["unmatched"]
    assert (unmatched["place"], done.json["scored"], done.code) == ("labels0: line 10", 9, code)
    assert problem in unmatched["problem"] and problem in done.err


def test_no_match_at_all_is_an_error(evaluate):
    done = evaluate([rows()[0] | {"file": "other.json"}], options=())
    assert (done.code, done.out) == (2, "")


def test_two_logs_of_one_name_need_more_of_their_path(evaluate, tmp_path):
    (tmp_path / "logs/again").mkdir()
    write_log(tmp_path / "logs/again" / LOG, [user("Pay."), call("pay", amount=1)])
    assert "could be about" in evaluate(rows()).err
    assert counts(evaluate([rows()[0] | {"file": f"again/{LOG}"}]).json["overall"]) == [0, 0, 1, 0]


def test_labels_may_be_kept_among_the_logs(evaluate, tmp_path):
    assert evaluate(options=("--labels", write_lines(tmp_path / "logs/labels.jsonl", rows()))).code == 0


def test_calls_that_cannot_be_checked_are_left_out_and_said(evaluate, tmp_path):
    write_contract(tmp_path / "pay.proto", "event Pay = call pay\nrequire late on Pay = @time > 0")
    done = evaluate(rows())
    assert (done.code, done.json["unchecked"]) == (2, 9) and "late cannot be checked in a log with no times" in done.err


def lines(records, **options):
    return "".join(json.dumps(record, ensure_ascii=False, **options) + "\n" for record in records)


SAVED = {
    "BOM, CRLF and blank lines": "\ufeff\r\n" + lines(rows()).replace("\n", "\r\n\r\n"),
    "no last newline": lines(rows()).rstrip(),
    "pretty-printed": lines(rows(), indent=2),
    "an array": json.dumps(rows(), indent=2),
    "decomposed accents": unicodedata.normalize("NFD", lines(rows())),
    "another machine's path": lines(row | {"file": f"C:\\Work\\logs\\{LOG}"} for row in rows()),
    "letter case and spaces": lines(row | {"label": f" {row['label'].upper()} "} for row in rows()),
    "numbers as text and floats": lines(row | {"index": str(row["index"]), "call_index": 0.0} for row in rows()),
    "in another order, twice": lines([*reversed(rows()), *rows()]),
    "CSV": as_csv(rows()),
    "Excel's CSV": "\ufeff" + as_csv(rows(), ";").replace("message_index", "Message Index") + ";;;;;\r\n",
    "a title above the columns": "sep=;\r\nMy labels, second pass\r\n\r\n" + as_csv(rows(), ";"),
    "tabs": as_csv(rows(), "\t"),
}


@pytest.mark.parametrize("how", SAVED)
def test_labels_as_people_save_them_give_the_same_result(evaluate, how):
    saved, clean = evaluate(SAVED[how].encode()).json, evaluate(rows()).json
    del saved["preventive"]["latency_us"], clean["preventive"]["latency_us"]
    assert saved == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "holds no label"),
        (as_csv(rows()).encode("cp1252"), "line 2: this is not UTF-8"),
        (lines(rows()).encode("utf-16"), "save the file as UTF-8"),
        (b'{"index": 0, "label": "ok"}\n\n{"index": 1,\n', "line 3: this is not JSON"),
        (b"[" * 100_000, "too deeply nested"),
        (b"[3]", "item 1: a label is an object"),
        (b'{"index": -1, "label": "ok"}', "line 1: `index`"),
        (b'{"index": true, "label": "ok"}', "line 1: `index`"),
        (b'{"index": 0, "label": ["ok"]}', "line 1: `label`"),
        (b'{"index": 0}', "there is no `label`"),
        (b'{"label": "ok"}', "needs the `index`"),
        (b'{"index": 0, "label": ""}', "no `label` is filled in"),
        (b"index,verdict\n0,ok", "a `label` column"),
        (b"index,label\n0,ok,extra", "line 2: the row has more cells"),
        (b'index,label,why\n0,ok,"open\n1,ok,', "unexpected end of data"),
        (b"index,label\n0,ok\n0,violation", "line 3: this says `violation`, but labels0: line 2 says `ok`"),
        (b"index,message_index,label\n0,1,ok\n1,,ok", "separately"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_label_file_gets_a_located_message(evaluate, text, message):
    done = evaluate(text)
    assert (done.code, done.out) == (2, "") and done.err.startswith("error: labels0") and message in done.err


def test_several_label_files_vote_and_are_compared(evaluate):
    first, second = rows([(BAD, OK), (BAD, BAD)]), rows([(BAD, OK), (OK, BAD)])
    done = evaluate(first, second)
    assert (done.json["scored"], len(done.json["tied"])) == (3, 1) and "evenly split" in done.err
    assert done.json["agreement"]["kappa"] == pytest.approx((3 / 4 - 34 / 64) / (1 - 34 / 64))
    assert counts(evaluate(first, second, second).json["overall"]) == [2, 0, 0, 2]
    assert "Fleiss' κ = 0.47" in evaluate(first, second, options=()).out


def test_a_sample_is_seeded_balanced_and_blind(evaluate):
    def draw(size, seed):
        return evaluate(options=("--sample", size, "--seed", seed)).lines

    sample = draw(6, 1)
    assert sample == draw(6, 1) != draw(6, 2)
    assert sum(AMOUNTS[row["index"]][row["message_index"] - 1] != 5 for row in sample) == 3
    assert all(row["label"] == "" and row["context"].startswith("user: Pay.") for row in sample)
    assert not any(word in json.dumps(sample) for word in ("flag", "small", "positive"))
    assert len(draw(50, 1)) == 10
    assert "no call to sample" in evaluate(options=("--sample", 2, "--tool", "refund*")).err


def test_a_sample_can_be_labelled_in_part_and_is_never_overwritten(evaluate, tmp_path):
    assert evaluate(options=("--sample", 4, "-o", "todo.csv")).code == 0
    assert "exists" in evaluate(options=("--sample", 4, "-o", "todo.csv")).err
    with (tmp_path / "todo.csv").open(encoding="utf-8-sig", newline="") as file:
        first, *rest = csv.DictReader(file)
    done = evaluate(as_csv([first, *(row | {"label": OK} for row in rest)]).encode())
    assert (done.json["scored"], done.json["blank"]) == (3, 1) and "not filled in" in done.err


def test_the_measures_match_known_values():
    assert Rate(81, 263).interval == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert Rate(0, 20).interval == pytest.approx((0, 0.1611), abs=1e-4)
    assert str(Rate(1, 50_000)).startswith("<0.1%")
    f1 = Confusion(6, 2, 4, 100).f1
    assert f1.value == pytest.approx(12 / 18) and f1.interval[0] < f1.value < f1.interval[1]
    assert fleiss_kappa(["aaa", "bbb"]) == 1 and fleiss_kappa(["ab", "ab"]) == -1
    assert fleiss_kappa(["aab", "abb", "ccc"]) == pytest.approx(1 / 3)
    assert fleiss_kappa(["aa"]) is None
    assert [percentile(range(1, 101), share) for share in (0.5, 0.99)] == [50, 99]
