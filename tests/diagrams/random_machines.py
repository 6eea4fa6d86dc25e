from llmcontract import Contract


def random_contract(chance, states, events, branching, wordy=False):
    """One protocol, whose branches go on to new states or back to any on the way there."""
    names = [f"E{number}" + "x" * chance.randrange(12 * wordy + 1) for number in range(events)]
    left = [states - 1]

    def state(above):
        here = [*above, f"S{states - left[0]}"]
        branches = []
        for event in chance.sample(names, chance.randint(1, branching)):
            if wordy and chance.random() < 0.3:
                event += f"({' and '.join(['amount > 10'] * chance.randint(1, 5))})"
            goes_on = left[0] > 0 and (not branches or chance.random() < 0.3)
            left[0] -= goes_on
            branches.append(f"{event}. {state(here) if goes_on else chance.choice(here)}")
        return f"rec {here[-1]}. {{ {', '.join(branches + ['end'] * (chance.random() < 0.2))} }}"

    declared = "".join(f"event {name} = call {name.lower()}\n" for name in names)
    return Contract.parse(f"{declared}protocol p = {state([])}")
