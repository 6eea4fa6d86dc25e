"""The cost of an event, and a guard's memory, as a conversation grows.

python benchmarks/growth.py [--events 10000000]
"""

import argparse
import gc
import json
import resource
from itertools import count
from pathlib import Path
from time import process_time_ns as cpu

from llmcontract import Contract

CONTRACT = Contract.load(Path(__file__).parent.parent / "tests/samples/shop.proto").only(
    "confirm_then_mutate", "login_first", "exchange_once", "only_pending"
)
ROUND = 5  # events


def logged_in():
    guard = CONTRACT.guard()
    guard.call("find_user_id_by_email", {}, "0")
    guard.result("0", "user_17")
    return guard


def one_round(guard, order):
    """Reads and cancels an order, which leaves no key behind."""
    guard.call("get_order_details", {"order_id": order}, order)
    guard.result(order, '{"status": "pending"}')
    guard.assistant("Shall I cancel it?")
    guard.user("Yes, please.")
    assert guard.call("cancel_pending_order", {"order_id": order})


def aged(events, keys=0):
    guard = logged_in()
    guard.user("Yes.", reading="confirms")
    for number in range(keys):  # each is an instance of a rule, and an entry in memory
        order = f"K{number}"
        guard.call("get_order_details", {"order_id": order}, order)
        guard.result(order, '{"status": "delivered"}')
        assert guard.call("exchange_delivered_order_items", {"order_id": order})
    for number in range(events // ROUND):
        one_round(guard, f"W{number}")
    return guard


def costs(guards):
    """Nanoseconds for each event: the best of 30 alternating samples of 200 events."""
    orders = (f"T{number}" for number in count())

    def sample(guard):
        start = cpu()
        for _ in range(200 // ROUND):
            one_round(guard, next(orders))
        return (cpu() - start) / 200

    rounds = [[sample(guard) for guard in (aged(1000), *guards)] for _ in range(30)]
    return map(min, zip(*rounds, strict=True))


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000, help="for the test of memory")
    events = parser.parse_args().events

    sizes = [(len(json.dumps(aged(length).snapshot())), peak_megabytes()) for length in (1000, events)]
    for length, (snapshot, memory) in zip((1000, events), sizes, strict=True):
        print(f"after {length:>10,} events: snapshot {snapshot:,} bytes, peak memory {memory:.1f} MB")

    guards = [aged(1_000_000), aged(0, keys=100_000)]
    gc.collect()
    young, old, keyed = costs(guards)
    print(f"an event after 1,000 events: {young:,.0f} ns")
    print(f"after 1,000,000 events: {old / young:.2f}x; with 100,000 live keys: {keyed / young:.2f}x")
