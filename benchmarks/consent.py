"""Measures the consent rules, and two word-list baselines, on the labelled τ-bench writes.

    python benchmarks/consent.py ../shared [--show]

The folder holds `labels/consent.jsonl` and, somewhere under `traces/`, the logs that the labels name. Beside this file,
consent-labels.jsonl labels other models' runs, and consent-replies.jsonl holds replies that no rule was taken from.
"""

import argparse
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from llmcontract import Contract, classify
from llmcontract.traces import Conversation, read_conversations

HERE = Path(__file__).parent
PARTS = ("two thirds", "set-aside third", "other models")
RULES = ("confirm_then_mutate", "consent_covers_call")
# The list that TrajEval calls strict.
STRICT_WORDS = re.compile(
    r"\b(yes|yeah|yep|confirm(ed)?|approved?|authori[sz]ed?|proceed|go ahead|please do|please process|do it|go for it"
    r"|sounds good|works for me)\b",
    re.IGNORECASE,
)

Place = tuple[int, int]  # a call's message, and its position there
Checker = Callable[[Conversation], dict[Place, str]]  # the calls that it flags, each with the rule


class Outcome(NamedTuple):
    label: str
    rule: str  # empty if the write was not flagged
    where: str


def part_of(conversation: Conversation) -> str:
    """Every third task of each domain was set aside, in all of its trials and files."""
    return PARTS[int(conversation.meta["task_id"]) % 3 == 2]


@cache
def load(name: str) -> Contract:
    return Contract.load(name)


def replayed(contract: Contract, conversation: Conversation, rules: tuple[str, ...]) -> dict[Place, str]:
    guard = contract.guard(mode="observe")
    return {
        (observation.message_index, observation.call_index): violation.rule
        for observation in conversation.observations
        for violation in guard.feed(observation).violations
        if violation.rule in rules
    }


def consent_rules(conversation: Conversation) -> dict[Place, str]:
    return replayed(load("tau2-retail" if "retail" in conversation.file else "tau-airline"), conversation, RULES)


def any_earlier_word(conversation: Conversation) -> dict[Place, str]:
    return replayed(load("confirm-once"), conversation, ("confirm_once",))


def word_in_latest_turn(conversation: Conversation) -> dict[Place, str]:
    flagged, latest = {}, ""
    for observation in conversation.observations:
        if observation.source == "user":
            latest = observation.text
        elif observation.source == "call" and not STRICT_WORDS.search(latest):
            flagged[observation.message_index, observation.call_index] = "word list"
    return flagged


CHECKERS: dict[str, Checker] = {
    "llmcontract": consent_rules,
    "a word in the latest turn": word_in_latest_turn,
    "a word in any earlier turn": any_earlier_word,
}


def records(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]


def outcomes(shared: Path, checker: Checker, part: str) -> Iterator[Outcome]:
    is_ours = part == PARTS[2]
    labels = records(HERE / "consent-labels.jsonl" if is_ours else shared / "labels" / "consent.jsonl")
    for name in sorted({label["file"] for label in labels}):
        for conversation in read_conversations(next((shared / "traces").rglob(name))):
            own = [label for label in labels if (label["file"], label["index"]) == (name, conversation.index)]
            if not own or not (is_ours or part_of(conversation) == part):
                continue
            flagged = checker(conversation)
            for label in own:
                rule = flagged.get((label["message_index"], label["call_index"]), "")
                where = f"{name} #{conversation.index} message {label['message_index']} {label['tool']}: {label['why']}"
                yield Outcome(label["label"], rule, where)


def figures(measured: list[Outcome]) -> dict[str, tuple[int, int]]:
    """How many writes of each group were flagged, and how many there are."""
    total = Counter(outcome.label for outcome in measured)
    flagged = Counter(outcome.label for outcome in measured if outcome.rule)
    groups = {
        "implicit and none": ("implicit", "none"),
        "all violations": ("implicit", "none", "mismatch"),
        "explicit": ("explicit",),
    }
    return {name: (sum(flagged[x] for x in group), sum(total[x] for x in group)) for name, group in groups.items()}


def row(name: str, part: str, measured: list[Outcome]) -> str:
    return (
        f"| {name} | {part} | " + " | ".join(f"{n / of:.1%} ({n}/{of})" for n, of in figures(measured).values()) + " |"
    )


def reply_row(name: str) -> str:
    cases = [case for case in records(HERE / "consent-replies.jsonl") if case["set"] == name]
    cells = []
    for is_consent in (True, False):
        read = [classify(case["reply"], case["proposal"]).kind for case in cases if case["consent"] is is_consent]
        cells.append(f"{read.count('confirms')} of {len(read)}")
    return f"| {name} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the consent rules on labelled writes.")
    parser.add_argument("shared", type=Path)
    parser.add_argument("--show", action="store_true", help="list the writes on which the rules and the labels differ")
    arguments = parser.parse_args()
    if not (arguments.shared / "labels" / "consent.jsonl").is_file():
        parser.error(f"{arguments.shared} has no labels/consent.jsonl")
    print("| writes flagged by | part | `implicit` and `none` | all violations | `explicit` |\n" + "| --- " * 5 + "|")
    for name, checker in CHECKERS.items():
        for part in PARTS:
            print(row(name, part, list(outcomes(arguments.shared, checker, part))))
    print("\n| replies | yeses read as consent | others read as consent |\n" + "| --- " * 3 + "|")
    print(reply_row("typical"), reply_row("misleading"), sep="\n")
    for part in PARTS if arguments.show else ():
        for outcome in outcomes(arguments.shared, consent_rules, part):
            if bool(outcome.rule) == (outcome.label == "explicit"):
                print(outcome.label, outcome.rule or "passed", outcome.where)


if __name__ == "__main__":
    main()
