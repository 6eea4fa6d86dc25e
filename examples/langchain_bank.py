"""A LangChain agent whose approvals are interrupts, held to bank.proto.

python examples/langchain_bank.py    # needs langchain-openai and OPENAI_API_KEY; an empty line ends the chat
"""

from pathlib import Path

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from llmcontract import Contract
from llmcontract.integrations.langchain import ContractMiddleware

contract = Contract.load(Path(__file__).with_name("bank.proto"))


def get_balance() -> str:
    """Gives the account's balance."""
    return "$900"


def pay(payee: str, amount: int) -> str:
    """Pays a bill, in dollars."""
    print(f"[paid ${amount} to {payee}]")
    return "paid"


def ask_manager(question):
    return input(f"Manager, allow {question['tool']}({question['args']})? yes/no: ")


def main(model="openai:gpt-4.1"):
    guard = ContractMiddleware(contract)
    agent = create_agent(model, [get_balance, pay], middleware=[guard], checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "chat"}}
    while text := input("You: "):
        state = agent.invoke({"messages": [("user", text)]}, config)
        while questions := state.get("__interrupt__"):
            state = agent.invoke(Command(resume={each.id: ask_manager(each.value) for each in questions}), config)
        print(state["messages"][-1].text)
    guard.end("chat")


if __name__ == "__main__":
    main()
