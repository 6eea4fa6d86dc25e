"""A loop on OpenAI's Chat Completions API, held to bank.proto.

python examples/openai_bank.py    # needs OPENAI_API_KEY; an empty line ends the chat
"""

from pathlib import Path

from openai import OpenAI

from llmcontract import Contract
from llmcontract.integrations.openai import GuardedTools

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
    {"type": "function", "function": {"name": "get_balance", "description": get_balance.__doc__}},
    {"type": "function", "function": {"name": "pay", "description": pay.__doc__, "parameters": PAYMENT}},
]


def main(model="gpt-4.1"):
    client, messages = OpenAI(), []
    tools = GuardedTools(contract, [get_balance, pay], on_ask=ask_manager)
    while text := input("You: "):
        messages.append({"role": "user", "content": text})
        while True:
            reply = client.chat.completions.create(model=model, messages=messages, tools=SCHEMAS)
            results = tools.run(messages, reply, conversation="chat")  # runs only what the contract allows
            messages += [reply.choices[0].message, *results]
            if not results:
                break
        print(reply.choices[0].message.content)
    tools.end("chat")


if __name__ == "__main__":
    main()
