"""A pydantic-ai agent whose approvals are deferred tools, held to bank.proto.

python examples/pydantic_ai_bank.py    # needs openai and OPENAI_API_KEY; an empty line ends the chat
"""

from pathlib import Path

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults

from llmcontract import Contract
from llmcontract.integrations.pydantic_ai import ContractCapability

contract = Contract.load(Path(__file__).with_name("bank.proto"))


def get_balance() -> str:
    """Gives the account's balance."""
    return "$900"


def pay(payee: str, amount: int) -> str:
    """Pays a bill, in dollars."""
    print(f"[paid ${amount} to {payee}]")
    return "paid"


def ask_manager(question):
    return input(f"Manager, allow {question['tool']}({question['args']})? yes/no: ") == "yes"


def main(model="openai:gpt-4.1"):
    guard = ContractCapability(contract)
    agent = Agent(model, tools=[get_balance, pay], capabilities=[guard], output_type=[str, DeferredToolRequests])
    history = []
    while text := input("You: "):
        result = agent.run_sync(text, message_history=history, conversation_id="chat")
        while isinstance(result.output, DeferredToolRequests):
            answers = {id: ask_manager(question) for id, question in result.output.metadata.items()}
            results = DeferredToolResults(approvals=answers)
            result = agent.run_sync(message_history=result.all_messages(), deferred_tool_results=results)
        history = result.all_messages()
        print(result.output)
    guard.end("chat")


if __name__ == "__main__":
    main()
