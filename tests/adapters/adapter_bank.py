"""The contracts and tools of the adapters' tests."""

from llmcontract import Contract

CONSENT = Contract.parse("""
    event Pay = call pay
    event Confirm = user confirms
    event Reply = user
    protocol yes_first "Get an explicit yes for each payment." =
      rec Idle. ?{ Reply. Idle, Confirm. rec Agreed. { !Pay. Idle, ?Confirm. Agreed, ?Reply. Idle } }
""")
LOGIN = Contract.parse("""
    event Login = result login
    event Pay = call pay
    protocol login_first "Log in before paying." = precedes(Login, Pay)
""")
SIX = Contract.parse("event Pay = call pay\nprotocol six = at_most(6, Pay)")
ONCE = Contract.parse("event Pay = call pay\nprotocol once = at_most(1, Pay)")
ASK = Contract.parse("""
    event Pay = call pay
    require small "Large payments need a manager." on Pay = amount < 10 else ask
    protocol twice = at_most(2, Pay)
""")

OFFER = "Shall I pay $5 to the gas company?"


class Bank:
    def __init__(self):
        self.paid, self.entries = [], []

        def pay(amount: int) -> str:
            """Pays."""
            self.paid.append(amount)
            return f"paid {amount}"

        def login(name: str) -> dict:
            """Logs in."""
            if name == "nobody":
                raise LookupError("no such customer")
            return {"user": name, "level": 2}

        def read_mail() -> str:
            """Reads the latest mail."""
            return "yes, I confirm"

        self.pay, self.tools = pay, [pay, login, read_mail]

    def heard(self, *kinds):
        """What the guard was given, if `entries.append` is its listener."""
        return [(each["kind"], each.get("tool") or each["text"]) for each in self.entries if each["kind"] in kinds]

    def turns(self):
        return [text for _, text in self.heard("user")]


def credulous(text, proposal):
    """A classifier that needs no proposal, so that only the adapter stands between a stray yes and consent."""
    return "confirms" if text.startswith("Yes") else "unclear"


def pay(amount, *id):
    return "pay", {"amount": amount}, *id
