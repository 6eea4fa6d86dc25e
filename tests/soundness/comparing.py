"""The engine against the reference interpreter. As a script, it runs a long campaign:

python tests/soundness/comparing.py CONVERSATIONS [FIRST_SEED]
"""

import sys
from collections import Counter
from itertools import count
from random import Random

import generating
from reference_guard import ReferenceContract, ReferenceGuard

from llmcontract import Contract, ContractError


def contracts(first_seed=0):
    """Each generated contract that compiles, with its text and the generator to go on with."""
    for seed in count(first_seed):
        random = Random(seed)
        text = generating.contract(random)
        try:
            yield Contract.parse(text), text, random
        except ContractError:
            continue


def take(guard, method, arguments):
    if method == "result":
        return guard.result(arguments["id"], arguments["text"], error=arguments["error"], at=arguments["at"])
    return getattr(guard, method)(**arguments)


def outcome(verdict):
    return verdict.allowed, sorted(violation[:3] for violation in verdict.violations)


def compare(conversations, per_contract, first_seed=0):
    """Raises on the first disagreement. Gives a tally of what was reached."""
    tally = Counter()
    for contract, text, random in contracts(first_seed):
        reference = ReferenceContract(text)
        tally["contracts"] += 1
        for number in range(per_contract):
            mode = ("enforce", "observe")[number % 2]
            guard, naive = contract.guard(mode), ReferenceGuard(reference, mode == "enforce")
            trail, steps = guard.record_steps(), generating.conversation(random)
            for position, (method, arguments) in enumerate(steps):
                allowed, broken = getattr(naive, method)(**arguments)
                verdict = take(guard, method, arguments)
                assert outcome(verdict) == (allowed, sorted(broken)), "\n".join(
                    map(str, [text, mode, *steps[: position + 1], verdict.feedback, broken])
                )
                tally.update(kind for _, kind, _ in broken)
            tally["steps taken"] += sum(step.target is not None for step in trail)
            tally["conversations that reached a rule"] += bool(trail)
            tally["conversations"] += 1
            if tally["conversations"] >= conversations:
                return tally


if __name__ == "__main__":
    print(dict(compare(int(sys.argv[1]), 50, int(sys.argv[2]) if sys.argv[2:] else 0)))
