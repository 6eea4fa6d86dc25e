"""The 17 policy rules of `tau-airline` as plain loops, to compare the contract with."""

import json
import re
from collections import Counter

FREE_BAGS = {"regular": (0, 1, 2), "silver": (1, 2, 3), "gold": (2, 3, 3)}
CABINS = ("basic_economy", "economy", "business")


def legs(flights):
    return {(flight["flight_number"], flight["date"]) for flight in flights}


class Reference:
    def __init__(self):
        self.records, self.profiles, self.cabins = {}, {}, {}
        self.certificates, self.calls = set(), Counter()
        self.transferred = False

    def cabin(self, record):
        return self.cabins.get(record["reservation_id"], record["cabin"])

    def learn(self, tool, args, text):
        if tool == "get_user_details":
            self.profiles[args["user_id"]] = json.loads(text)
        elif tool == "send_certificate":
            self.certificates.update(re.findall(r"certificate_\d+", text))
        elif "reservation" in tool:
            record = json.loads(text)
            self.records[record["reservation_id"]] = record
            if tool == "update_reservation_flights":
                self.cabins[record["reservation_id"]] = args["cabin"]

    def judge(self, call, args):
        """Whether the call breaks each rule that applies to it."""
        tool, record = call.tool, self.records.get(args.get("reservation_id"))
        signature = tool, json.dumps(args, sort_keys=True)
        self.calls[signature] += 1
        yield "no_repeated_call", self.calls[signature] > 2
        yield "call_or_text", call.text.strip()
        yield "one_call_per_message", call.calls > 1
        yield "nothing_after_transfer", self.transferred
        self.transferred |= tool == "transfer_to_human_agents"

        ids = [payment["payment_id"] for payment in [args, *args.get("payment_methods", [])] if "payment_id" in payment]
        known = self.certificates.union(*(profile["payment_methods"] for profile in self.profiles.values()))
        yield "profile_before_payment", ids and not self.profiles
        yield "payment_in_profile", self.profiles and not known.issuperset(ids)

        if tool == "book_reservation":
            kinds = Counter(id.rpartition("_")[0] for id in ids)
            yield "payment_mix", kinds["certificate"] > 1 or kinds["credit_card"] > 1 or kinds["gift_card"] > 3
            yield "five_passengers", len(args["passengers"]) > 5
            yield "bag_allowance", self.miscounts_bags(args, args, args["cabin"])
        elif tool == "send_certificate":
            yield "certificate_justified", not any(self.justifies(owned, args) for owned in self.records.values())
        elif tool.startswith(("update_", "cancel_")):
            yield "lookup_before_write", not record
            if tool == "update_reservation_flights":
                yield "no_certificate_for_changes", args["payment_id"].startswith("certificate_")
            if record:
                yield from self.judge_change(tool, args, record, self.cabin(record))

    def judge_change(self, tool, args, record, cabin):
        if tool == "update_reservation_flights":
            yield "basic_economy_fixed", cabin == "basic_economy" and legs(args["flights"]) != legs(record["flights"])
        elif tool == "update_reservation_baggages":
            yield "bags_only_added", args["total_baggages"] < record["total_baggages"]
            yield "bag_allowance", self.miscounts_bags(args, record, cabin)
        elif tool == "update_reservation_passengers":
            yield "passenger_count_fixed", len(args["passengers"]) != len(record["passengers"])
        else:
            is_old = record["created_at"] < "2024-05-14T15:00:00"
            yield "cancel_permitted", is_old and cabin != "business" and record["insurance"] != "yes"
            yield "cancel_unflown", any(flight["date"] < "2024-05-15" for flight in record["flights"])

    def miscounts_bags(self, args, trip, cabin):
        if trip["user_id"] not in self.profiles:
            return False
        free = FREE_BAGS[self.profiles[trip["user_id"]]["membership"]][CABINS.index(cabin)]
        return args["nonfree_baggages"] != max(0, args["total_baggages"] - len(trip["passengers"]) * free)

    def justifies(self, record, args):
        membership = self.profiles.get(args["user_id"], {}).get("membership")
        return (
            record["user_id"] == args["user_id"]
            and args["amount"] / len(record["passengers"]) in (50, 100)
            and (record["insurance"] == "yes" or self.cabin(record) == "business" or membership in ("silver", "gold"))
        )


def first_violations(observations):
    reference, open_calls, first = Reference(), {}, {}
    for seen in observations:
        if seen.source == "call":
            args = json.loads(seen.args) if isinstance(seen.args, str) else seen.args
            open_calls[seen.id] = seen.tool, args
            for rule, broken in reference.judge(seen, args):
                if broken:
                    first.setdefault(rule, seen.message_index)
        elif seen.source == "result":
            reference.learn(*open_calls[seen.id], seen.text)
    return first
