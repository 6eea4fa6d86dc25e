"""Replaying the public τ-bench logs, for the tests of the policy contracts."""

from collections import defaultdict
from functools import cache

from llmcontract import Contract, read_conversations

LOGS = {
    "tau-airline": "tau-bench/*airline*.json",
    "tau2-airline": "tau2-bench/airline_*.json",
    "tau2-retail": "tau2-bench/retail_*.json",
}
CONSENT_RULES = {"confirm_then_mutate", "consent_covers_call"}

load = cache(Contract.load)


@cache
def conversations(shared, pattern):
    return [found for path in sorted((shared / "traces").glob(pattern)) for found in read_conversations(path)]


def violations(contract, observations):
    """Each violation with its message's index, which is None at the finish."""
    guard = contract.guard("observe")
    for observation in observations:
        for violation in guard.feed(observation).violations:
            yield violation, observation.message_index
    for violation in guard.finish().violations:
        yield violation, None


def first_violations(contract, observations):
    first = {}
    for violation, index in violations(contract, observations):
        first.setdefault(violation.rule, index)
    return first


@cache
def hits(shared, name):
    """For each rule of a shipped contract, [conversation, message] of its first violations in that contract's logs."""
    found = defaultdict(list)
    for conversation in conversations(shared, LOGS[name]):
        for rule, index in first_violations(load(name), conversation.observations).items():
            found[rule].append([conversation.index, index])
    return found
