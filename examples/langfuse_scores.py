"""Verdicts as guardrails and scores in Langfuse.

Set LANGFUSE_PUBLIC_KEY, LANGFUSE_SECRET_KEY and LANGFUSE_BASE_URL, then: python examples/langfuse_scores.py
"""

from langfuse import get_client

from llmcontract import Contract
from llmcontract.integrations.telemetry import LangfuseScores

langfuse = get_client()
guard = Contract.load("coding-agent").guard(conversation="chat-1", listeners=[LangfuseScores(langfuse)])

with langfuse.start_as_current_observation(name="fix a.py", as_type="agent"):
    for id, tool in enumerate(["Edit", "Read", "Edit"]):
        if verdict := guard.call(tool, {"file_path": "/src/a.py"}, id):
            guard.result(id, "ok")
        print(tool, "ran" if verdict else verdict.feedback)
langfuse.shutdown()
