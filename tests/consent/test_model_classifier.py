import json
import runpy
from pathlib import Path

import pytest

openai = pytest.importorskip("openai")
httpx = pytest.importorskip("httpx")

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "model_classifier.py"))


def scripted(answer, requests, status=200):
    def respond(request):
        requests.append(json.loads(request.content))
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": answer}}
        return httpx.Response(status, json={"id": "1", "object": "chat.completion", "choices": [choice]})

    transport = httpx.MockTransport(respond)
    return openai.OpenAI(
        api_key="unused", base_url="http://localhost/v1", http_client=httpx.Client(transport=transport)
    )


def test_the_model_reads_what_the_built_in_classifier_cannot():
    requests = []
    assert EXAMPLE["main"](scripted("Confirms.\n", requests))
    [request] = requests
    assert json.loads(request["messages"][1]["content"])["user"] == "Ja, bitte."


@pytest.mark.parametrize(("answer", "status"), [("declines", 200), ("I think so", 200), (None, 200), ("confirms", 500)])
def test_any_other_answer_or_a_failure_blocks_the_write(answer, status):
    assert not EXAMPLE["main"](scripted(answer, [], status))


def test_a_plain_reply_costs_no_request():
    requests = []
    assert EXAMPLE["model_classifier"](scripted("confirms", requests))("No.", "Shall I?").kind == "declines"
    assert requests == []
