"""A streaming loop on Anthropic's Messages API, held to bank.proto.

python examples/anthropic_bank.py    # needs ANTHROPIC_API_KEY; an empty line ends the chat
"""

from pathlib import Path

from anthropic import Anthropic

from llmcontract import Contract
from llmcontract.integrations.anthropic import GuardedTools

contract = Contract.load(Path(__file__).with_name("bank.proto"))


def get_balance() -> str:
    """Gives the account's balance."""
    return "$900"


def pay(payee: str, amount: int) -> str:
    """Pays a bill, in dollars."""
    print(f"[paid ${amount} to {payee}]")
    return "paid"


def ask_manager(question):
    return input(f"Manager, allow {question.tool}({question.args})? yes/no: ")


PAYMENT = {
    "type": "object",
    "properties": {"payee": {"type": "string"}, "amount": {"type": "integer"}},
    "required": ["payee", "amount"],
}
SCHEMAS = [
    {"name": "get_balance", "description": get_balance.__doc__, "input_schema": {"type": "object"}},
    {"name": "pay", "description": pay.__doc__, "input_schema": PAYMENT},
]


def main(model="claude-sonnet-4-6"):
    client, messages = Anthropic(), []
    tools = GuardedTools(contract, [get_balance, pay], on_ask=ask_manager)
    while text := input("You: "):
        messages.append({"role": "user", "content": text})
        while True:
            with client.messages.stream(model=model, max_tokens=1024, messages=messages, tools=SCHEMAS) as stream:
                for piece in stream.text_stream:
                    print(piece, end="", flush=True)
                reply = stream.get_final_message()
            results = tools.run(messages, reply, conversation="chat")  # runs only what the contract allows
            messages += [{"role": "assistant", "content": reply.content}, *results]
            if not results:
                break
        print()
    tools.end("chat")


if __name__ == "__main__":
    main()
