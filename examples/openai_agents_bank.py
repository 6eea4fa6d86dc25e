"""Two agents of the OpenAI Agents SDK with a handoff, held to bank.proto.

python examples/openai_agents_bank.py    # needs OPENAI_API_KEY; an empty line ends the chat
"""

from pathlib import Path

from agents import Agent, Runner, function_tool

from llmcontract import Contract
from llmcontract.integrations.openai_agents import AgentGuard

contract = Contract.load(Path(__file__).with_name("bank.proto"))


@function_tool
def get_balance() -> str:
    """Gives the account's balance."""
    return "$900"


@function_tool
def pay(payee: str, amount: int) -> str:
    """Pays a bill, in dollars."""
    print(f"[paid ${amount} to {payee}]")
    return "paid"


def ask_manager(question):
    return input(f"Manager, allow {question.tool}({question.args})? yes/no: ")


def main(model="gpt-4.1"):
    billing = Agent("billing", instructions="Pay the user's bills.", model=model, tools=[get_balance, pay])
    agent = Agent("reception", instructions="Hand bills to billing.", model=model, handoffs=[billing])
    guard = AgentGuard(contract, on_ask=ask_manager)
    guard.protect(agent)  # and so billing too
    history = []
    while text := input("You: "):
        with guard.conversation("chat"):
            result = Runner.run_sync(agent, [*history, {"role": "user", "content": text}])
        agent, history = result.last_agent, result.to_input_list()
        print(result.final_output)
    guard.end("chat")


if __name__ == "__main__":
    main()
