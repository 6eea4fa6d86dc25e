"""A LangGraph graph that is built by hand, where only the tools' node is guarded."""

import pytest
from adapter_bank import ASK, CONSENT, LOGIN, OFFER, SIX, Bank, pay
from adapter_drivers import LangChain, calls, says
from conftest import ROOT

pytest.importorskip("langchain")

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command

from llmcontract import Contract
from llmcontract.integrations.langchain import ContractMiddleware


class Graph(LangChain):
    def restart(self):
        guard, model = ContractMiddleware(self.contract, **self.options), self.model()
        tools = ToolNode(self.tools, wrap_tool_call=guard.wrap_tool_call, awrap_tool_call=guard.awrap_tool_call)
        graph = StateGraph(MessagesState)
        graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
        graph.add_node("tools", tools)
        graph.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", tools_condition)
        self.saver = InMemorySaver()
        self.agent = graph.compile(self.saver)


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture(params=["sync", "async"])
def start(request, bank):
    return lambda contract: Graph(request.param, contract, bank.tools, listeners=[bank.entries.append])


def test_blocked_told_why_recovers_succeeds(start, bank):
    script = calls(pay(1)), calls(("login", {"name": "pat"})), calls(pay(2)), "Done."
    assert "call login first" in start(LOGIN).send("Pay.", *script)[0] and bank.paid == [2]


@pytest.mark.parametrize("id", [(), ("call_0",)], ids=["own ids", "one id"])
def test_each_turn_is_heard_once(start, bank, id):
    app, turns = start(CONSENT), ["yes", "no", "yes", "yes", "no"]
    app.send("Pay the gas bill.", OFFER)
    for amount, turn in enumerate(turns):
        app.send(turn, calls(pay(amount, *id)), calls(pay(99, *id)), OFFER)
    assert (bank.paid, bank.turns()[1:]) == ([0, 2, 3], turns)


@pytest.mark.parametrize("is_compacted", [False, True])
def test_a_no_withdraws_an_unspent_yes(start, bank, is_compacted):
    app = start(CONSENT)
    app.send("Pay the gas bill.", OFFER)
    app.send("yes", calls(("read_mail", {})), "One moment.")
    if is_compacted:
        app.histories.clear()
    app.send("No, stop.", calls(pay(1)), "Sorry.")
    assert bank.paid == []


def test_eight_parallel_calls_under_a_limit_of_six(start, bank):
    start(SIX).send("Pay them all.", calls(*map(pay, range(8))), "Done.")
    assert (sorted(bank.paid), bank.turns()) == ([0, 1, 2, 3, 4, 5], ["Pay them all."])


def test_an_approval_is_an_interrupt(start, bank):
    app = start(ASK)
    app.send("Pay.", calls(pay(50)))
    assert bank.paid == []
    app.script = [says("Done.")]
    app.agent.invoke(Command(resume=True), {"configurable": {"thread_id": "chat"}})
    assert (bank.paid, bank.turns()) == ([50], ["Pay."])


def test_a_no_is_heard_when_the_id_of_an_abandoned_call_comes_back(start, bank):
    app = start(Contract.load(ROOT / "examples" / "bank.proto").only("yes_first", "large_payment"))
    app.send("Pay the gas bill.", OFFER)
    app.send("yes", calls(pay(500, "call_0")))
    app.send("No, stop.", calls(pay(5, "call_0")), "Sorry.")
    assert bank.paid == []
