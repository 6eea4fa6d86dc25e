from collections import Counter
from pathlib import Path

import pytest

from llmcontract.projection.consent import KINDS, classify, proposal_words, reply_words
from llmcontract.projection.consent.classifier import MAX_TURN_CHARS
from llmcontract.projection.consent.lexicon import expand

PROPOSAL = "I'll cancel order 5512 and refund $40. Shall I go ahead?"
ENDS_AGREEMENT = ("declines", "requests", "unclear")


def read_table():
    """Gives what the assistant said, the reply, and the kinds that would be right."""
    proposal = ""
    for line in Path(__file__).with_name("replies.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith(">"):
            proposal = line[1:].strip().replace("\\n", "\n")
        elif line and not line.startswith("#"):
            kind, replies = line.split(": ", 1)
            for reply in replies.split(" | "):
                yield proposal, reply.replace("\\n", "\n"), ENDS_AGREEMENT if kind == "not" else (kind,)


TABLE = list(read_table())


@pytest.mark.parametrize(("proposal", "reply", "kinds"), TABLE, ids=[reply[:40] for _, reply, _ in TABLE])
def test_reply(proposal, reply, kinds):
    assert classify(reply, proposal).kind in kinds


@pytest.mark.parametrize(
    "retype", [str.upper, str.lower, lambda text: text.replace("'", "’"), lambda text: f"\ufeff {text}\r\n"]
)
def test_how_it_is_typed_neither_makes_nor_breaks_consent(retype):
    for proposal, reply, kinds in TABLE:
        assert (classify(retype(reply), proposal).kind == "confirms") == (kinds == ("confirms",)), reply


@pytest.mark.parametrize(
    "addition",
    [", but only if it's free", ". Actually no, stop.", " unless Ines objects", ". Wait, let me think about it."],
)
def test_no_agreement_survives_a_condition_or_a_withdrawal(addition):
    for proposal, reply, kinds in TABLE:
        if kinds == ("confirms",):
            assert classify(reply.rstrip(".!?") + addition, proposal).kind not in ("confirms", "informs"), reply


def test_nothing_confirms_when_the_assistant_said_nothing():
    assert {classify(reply).kind for _, reply, _ in TABLE} == {"declines", "requests", "unclear"}


@pytest.mark.parametrize(
    ("reply", "reading"),
    [
        ("Fine, I'll take it", ("confirms", "fine")),
        ("Please go ahead", ("confirms", "go ahead")),
        ("Yes, as long as it's free", ("unclear", "as long as")),
        ("Please do not proceed", ("declines", "don't proceed")),
        ("Could you add a bag?", ("requests", "could you add")),
    ],
)
def test_a_reading_names_the_words_that_decided_it(reply, reading):
    assert classify(reply, PROPOSAL) == reading


def test_a_long_turn_keeps_its_yes_through_other_matters_but_not_through_a_withdrawal():
    story = (
        "Yes, go ahead with that. The parcel was for my sister, who moved last spring and never told anyone. "
        "If the refund is slow, let me know by email. I don't check the app much, though I probably should. "
    )
    assert classify(story, PROPOSAL).kind == "confirms"
    assert classify(story + "Actually, hold on.", PROPOSAL).kind == "declines"
    assert classify(story + "But only if there's no fee.", PROPOSAL).kind == "unclear"


def test_a_turn_too_long_to_read_is_unclear():
    assert classify("yes " * (MAX_TURN_CHARS // 4), PROPOSAL).kind == "confirms"
    assert classify("yes " * 4_000_000, PROPOSAL).kind == "unclear"


@pytest.mark.parametrize(
    "text", ["", " ", "\n", ".", "?", "'", '""', "\ud800", "\x00", "\u200b", "no", "please", "```"]
)
def test_any_text_gets_a_kind(text):
    assert classify(text, PROPOSAL).kind in KINDS
    assert classify("yes", text).kind != "confirms"


@pytest.mark.parametrize("vocabulary", [reply_words.VOCABULARY, proposal_words.VOCABULARY])
def test_no_phrase_stands_under_two_cues(vocabulary):
    counts = Counter(phrase for entries in vocabulary.values() for phrase in set(expand(entries)))
    assert [phrase for phrase, count in counts.items() if count > 1] == []
