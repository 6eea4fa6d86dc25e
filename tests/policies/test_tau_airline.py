import json
import random

import airline_reference
import pytest
from policy_replay import CONSENT_RULES, LOGS, conversations, first_violations, hits, load


@pytest.fixture(scope="module")
def expected(shared):
    return json.loads((shared / "expected" / "tau-airline.json").read_text(encoding="utf-8"))["rules"]


@pytest.fixture(scope="module")
def policy():
    contract = load("tau-airline")
    return contract.only(*set(contract.rules) - CONSENT_RULES)


def test_it_has_exactly_the_expected_rules_and_first_violations(shared, expected, policy):
    found = hits(shared, "tau-airline")
    assert {rule: found[rule] for rule in policy.rules} == {rule: entry["hits"] for rule, entry in expected.items()}


def test_it_agrees_with_plain_loops_on_tau2_logs(shared, policy):
    runs = conversations(shared, LOGS["tau2-airline"])
    found = [first_violations(policy, run.observations) for run in runs]
    assert found == [airline_reference.first_violations(run.observations) for run in runs]
    assert any("cancel_permitted" in first for first in found)


def spoil(observations, chance):
    """The conversation with some calls failed, crowded, renamed to a transfer, or given other arguments."""
    changes = {
        "passengers": lambda people: people * chance.randint(1, 6),
        "total_baggages": lambda _: chance.randint(0, 7),
        "nonfree_baggages": lambda _: chance.randint(0, 2),
        "amount": lambda _: chance.choice([50, 100, 150, 200]),
        "cabin": lambda _: chance.choice(airline_reference.CABINS),
        "flights": lambda flights: chance.sample(flights, chance.randint(1, len(flights))),
        "payment_id": lambda _: chance.choice(["certificate_3221322", "gift_card_1"]),
        "payment_methods": lambda payments: payments * 2,
    }
    for seen in observations:
        if seen.source == "result" and chance.random() < 0.15:
            seen = seen._replace(source="error")
        elif seen.source == "call":
            args = json.loads(seen.args)
            args |= {name: changes[name](args[name]) for name in args if name in changes and chance.random() < 0.4}
            tool = "transfer_to_human_agents" if seen.tool == "think" and chance.random() < 0.2 else seen.tool
            seen = seen._replace(tool=tool, args=args, calls=2 if chance.random() < 0.02 else 1)
        yield seen


def test_it_agrees_with_plain_loops_on_spoiled_conversations(shared, policy):
    chance, broken = random.Random(3), set()
    for run in conversations(shared, LOGS["tau-airline"]) * 5:
        observations = list(spoil(run.observations, chance))
        first = first_violations(policy, observations)
        assert first == airline_reference.first_violations(observations), run.index
        broken.update(first)
    assert broken == set(policy.rules)
