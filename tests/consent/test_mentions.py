import random

import pytest

from llmcontract.projection.mentions import MAX_LISTED_CHARS, TextTooLong, among, mentioned, mentions

FOUND = [
    ("CHF 1'250.00", 1250),
    ("1 250,50 €", 1250.5),
    ("May 20-22", "2024-05-20"),
    ("May 20-22", "2024-05-22"),
    ("the E\u2011Reader", "e-reader"),
    ("on 2024\u201105\u201120", "2024-05-20"),
    ("That comes to $1,250.00.", 1250),
    ("That comes to $1,250.00.", 1250.0),
    ("That comes to $1,250.00.", "1250.00"),
    ("That comes to $1250", "$1,250"),
    ("Total: **$19.90**", 19.9),
    ("Total: **1250**", 1250),
    ("a refund of $0.30", 0.1 + 0.2),
    ("just $.50", 0.5),
    ("1.250,50 €", 1250.5),
    ("€89,90", 89.9),
    ("₹1,25,000", 125000),
    ("USD50", 50),
    ("50EUR", 50),
    ("$5k", 5000),
    ("$1.2 million", 1_200_000),
    ("$1.5M", 1_500_000),
    ("a difference of -$12.07", -12.07),
    ("a difference of -$12.07", 12.07),
    ("$50-$60", 60),
    ("$50/month", 50),
    ("a $50-per-bag fee", 50),
    ("(50)", 50),
    ("$150, or 50 for members", 50),
    ("fifty dollars", 50),
    ("Two hundred and twenty-five euros", 225),
    ("order #W2378156.", "#W2378156"),
    ("order w2378156", "#W2378156"),
    ("order #W2378156", "W2378156"),
    ("**ZFA04Y**", "ZFA04Y"),
    ("_ZFA04Y_", "zfa04y"),
    ("ZFA04Y's flights", "ZFA04Y"),
    ("reservation PGAGLM", "PGAGLM"),
    ("HAT001/HAT002", "HAT002"),
    ("item 1151293680,", "1151293680"),
    ("item 1151293680,", 1151293680),
    ("items 1151293680,4983901480", "4983901480"),
    ("zip 02134", "02134"),
    ("use credit\\_card\\_4421486", "credit_card_4421486"),
    ("gift card 7091239", "gift_card_7091239"),
    ("the gift card ending in 1239", "gift_card_7091239"),
    ("Visa ending in 7447", "7447"),
    ("Visa ending in **7447**", "4111111111117447"),
    ("Visa ending 0042", "0042"),
    ("Visa **** 7447", "card_99997447"),
    ("Visa ••••7447", "7447"),
    ("xxxx-xxxx-xxxx-7447", "7447"),
    ("last four digits: 7447", "7447"),
    ("write to Mia.Li@example.com.", "mia.li@example.com"),
    ("drop prod-db-2 now", "prod-db-2"),
    ("delete `/var/log/app.log`.", "/var/log/app.log"),
    ("on May 20th, 2024", "2024-05-20"),
    ("on 20 May 2024", "2024-05-20"),
    ("on the 3rd of Sept", "2024-09-03"),
    ("on May 20", "2024-05-20"),
    ("on 5/20/2024", "2024-05-20"),
    ("on 20.05.2024", "2024-05-20"),
    ("at 2024-05-20T10:00:00Z", "2024-05-20"),
    ("on May 20", "2024-05-20T10:00:00"),
]
NOT_FOUND = [
    ("CHF 1'250.00", 250),
    ("1 250 €", 250),
    ("$150", 50),
    ("$500", 50),
    ("$1,050", 50),
    ("$50,000", 50),
    ("$1.50", 50),
    ("$50.25", 50),
    ("$50.25", 25),
    ("$50", 5000),
    ("$50.00", 5000),
    ("5000 cents", 50),
    ("$5k", 5),
    ("$5 million", 5),
    ("$5M", 5),
    ("$50", -50),
    ("at 10:50", 50),
    ("flight HAT050", 50),
    ("on May 20", 20),
    ("on May 20, 2024", 2024),
    ("on 2024-05-20", 20),
    ("version 1.2.50", 50),
    ("one hundred fifty dollars", 50),
    ("order #W23781567", "#W2378156"),
    ("order #XW2378156", "#W2378156"),
    ("order W2378156-2", "W2378156"),
    ("card 174471", "7447"),
    ("$7,447.50", "7447"),
    ("$7447", "credit_card_4427447"),
    ("Visa ending in 7447", "credit_card_4421486"),
    ("spending 1486", "credit_card_4421486"),
    ("jimbob@example.com", "bob@example.com"),
    ("bob@example.com.au", "bob@example.com"),
    ("drop prod-db-2", "prod-db"),
    ("delete /tmp/cache/old", "/tmp/cache"),
    ("delete /srv/tmp", "/tmp"),
    ("on May 20, 2023", "2024-05-20"),
    ("on May 2", "2024-05-20"),
    ("on May 21", "2024-05-02"),
    ("on 5/6/2024", "2024-05-06"),
    ("anything", ""),
    ("nan", float("nan")),
    ("inf", float("inf")),
    ("1", 10**400),
    ("", 0),
]


@pytest.mark.parametrize(("text", "value"), FOUND)
def test_a_value_is_found_however_it_is_written(text, value):
    assert mentions(text, value)
    assert among(mentioned(text), value)


@pytest.mark.parametrize(("text", "value"), NOT_FOUND, ids=lambda value: str(value)[:30])
def test_part_of_something_else_is_not_a_mention(text, value):
    assert not mentions(text, value)
    assert not among(mentioned(text), value)


@pytest.mark.parametrize(
    ("text", "phrase", "expected"),
    [
        ("the desk lamp, please", "Desk Lamp", True),
        ("in basic economy", "basic_economy", True),
        ("in economy", "basic_economy", False),
        ("Mr O’Neil", "O'Neil", True),
        ("at 101 Highway, NY", "101 Highway", True),
        ("at 1101 Highway", "101 Highway", False),
        ("the mainframe", "main", False),
        ("on main.", "main", True),
    ],
)
def test_words_are_found_whole_in_any_letter_case(text, phrase, expected):
    assert mentions(text, phrase) is expected


def test_mentioned_lists_each_value_once_in_normal_form():
    text = "Order #W123 (yes, w123) costs $1,250.00, or 1250, on May 20, 2024, with the Visa ending in 7447."
    assert mentioned(text) == ["w123", 1250, "2024-05-20", "7447"]


def test_searching_a_text_agrees_with_listing_it():
    cases = FOUND + NOT_FOUND
    generator = random.Random(4)
    for _ in range(4000):
        chosen = generator.sample(cases, 4)
        text = generator.choice([" ", ". ", ", ", "\n", " and "]).join(text for text, _ in chosen)
        for _, value in chosen:
            assert mentions(text, value) == among(mentioned(text), value), (text, value)


def test_a_huge_text_is_searched_but_not_listed():
    text = "nothing to see here. " * 700_000 + "Total: $1,250.00"
    assert mentions(text, 1250)
    assert not mentions(text, "ZFA04Y")
    with pytest.raises(TextTooLong, match=f"{MAX_LISTED_CHARS:,}"):
        mentioned(text)


@pytest.mark.parametrize(("piece", "value"), [("150 ", 50), ("5", 5), ("domain ", "main")])
def test_endless_near_misses_are_an_error_and_never_a_quiet_no(piece, value):
    with pytest.raises(TextTooLong):
        mentions(piece * 1_000_000, value)


@pytest.mark.parametrize("text", ["\ud800 $5", "٣٤ ſep 3 ²", "1" * 5000, "a-" * 50_000, "/" * 50_000, "İ" * 9 + " 5"])
def test_odd_characters_raise_nothing(text):
    assert not among(mentioned(text), 77)
    assert not mentions(text, 77)
