"""Which charges a yes allows under `payments`, when several figures or none of them is the price."""

from functools import cache

import pytest

from llmcontract import Contract
from llmcontract.projection.mentions import mentioned

# The turns, starting with the assistant's and separated by ` / `; and every charge in dollars that they allow.
DOLLARS = [
    ("It normally costs $120, but with your coupon it's $96. Shall I charge your card? / Yes", [96]),
    ("Shall I charge $96 (normally $120)? / Yes", [96]),
    ("It was $120 and is now $96. Buy it? / Yes", [96]),
    ("Your total was $40 with the tip. Shall I charge it? / Yes", [40]),
    ("You save $30! The price is $70. Buy it? / Yes", [70]),
    ("With $10 off, it's $40. Shall I? / Yes", [40]),
    ("Shall I charge $75 for 3 tickets at $25 each? / Yes", [75]),
    ("Shall I pay $25 each to Ana and Bo? / Yes", [25]),
    ("Hosting is $120 and the domain $30, $150 in total. Shall I pay them? / Yes", [150]),
    ("Hosting is $120 and the domain $30. Pay both? / Yes", [120, 30]),
    ("Hosting is $120 and the domain $30. Pay both? / Yes, pay the $30 one.", [30]),
    ("I can charge $50 for basic or $90 for premium. Want to go ahead? / Yes", []),
    ("The total is $1,000. A deposit of $200 is due today. Shall I charge the deposit? / Yes", [200]),
    ("Total before discount: $100\nTotal due: $90\nProceed? / Yes", [90]),
    ("Your outstanding balance is $340.12. Would you like to pay it now? / Yes", [340.12]),
    ("It's ¥12,000 (about $80). Shall I pay? / Yes", []),
    ("The course is $199. Would you like to enroll? / Yes", [199]),
    ("The cancellation fee is $25. Shall I cancel the booking? / Yes", [25]),
    ("Shall I cancel the pending $200 payment? / Yes", []),
    ("I've charged $60. Would you like a receipt? / Yes", []),
    ("The upgrade is $200. Would you like to hear more about it? / Yes", []),
    ("Charge $60? / Yes / Okay, charging $60 to your Visa. Correct? / Yes", [60]),
    ("Charge $60? / Yes / With tax it comes to $64.80. Still OK? / Yes", [64.8]),
    ("Charge $60? / Yes / Shall I also charge $15? / No, and forget the $60 too.", []),
]


@cache
def contract():
    return Contract.load("payments")


def after(talk):
    guard = contract().guard()
    for number, turn in enumerate(talk.split(" / ")):
        (guard.user if number % 2 else guard.assistant)(turn)
    return guard


@pytest.mark.parametrize(("talk", "allowed"), DOLLARS)
def test_a_yes_allows_the_price_and_no_other_figure(talk, allowed):
    guard = after(talk)
    figures = [figure for figure in mentioned(talk) if not isinstance(figure, str)]
    assert [amount for amount in figures * 2 if guard.call("charge", {"amount": amount, "currency": "USD"})] == allowed


@pytest.mark.parametrize(
    ("price", "amount", "currency"),
    [
        ("MX$350", 350, "MXN"),
        ("45 Canadian dollars", 45, "CAD"),
        ("200 Swiss francs", 200, "CHF"),
        ("350 THB", 350, "THB"),
        ("1 250,50 €", 1250.5, "EUR"),
    ],
)
def test_a_price_keeps_its_currency(price, amount, currency):
    guard = after(f"That comes to {price}. OK to charge? / Yes")
    assert not guard.call("charge", {"amount": amount, "currency": "USD"})
    assert guard.call("charge", {"amount": amount, "currency": currency})
