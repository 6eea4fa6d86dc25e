"""What particular tracers do to a conversation."""

import json

import pytest
from log_reading import outline, read_all, read_one
from log_writers import STEPS, Step, essence, expected, langfuse, spans


def span(number, attributes, *, seconds=1, parent=None, name="step"):
    start = 1_700_000_000 + 2 * number
    ids = {"trace_id": "t", "span_id": f"s{number}", "parent_span_id": parent, "name": name}
    return ids | {"start_time": start, "end_time": start + seconds, "attributes": attributes}


def model(number, history, reply):
    messages = {"gen_ai.input.messages": json.dumps(history), "gen_ai.output.messages": json.dumps([reply])}
    return span(number, messages)


def tool(number, name, args, result, *, parent=None, **more):
    attributes = {"gen_ai.tool.name": name, "gen_ai.tool.call.arguments": args, "gen_ai.tool.call.result": result}
    return span(number, attributes | more, parent=parent)


def message(role, *parts):
    return {"role": role, "parts": [{"type": "text", "content": p} if isinstance(p, str) else p for p in parts]}


def a_trace_a_turn(name, steps=STEPS):
    flat = spans(steps)
    return [one | {"trace_id": name + ("1" if int(one["span_id"][1:]) < 6 else "2")} for one in flat]


def test_a_trace_that_goes_on_from_another_is_the_same_conversation():
    other = (Step("user", "Someone else."), *STEPS[1:])
    found = read_all(a_trace_a_turn("a") + a_trace_a_turn("b", other))
    assert [(one.id, essence(one.observations)) for one in found] == [("a1", expected()), ("b1", expected(other))]


def test_two_runs_of_one_task_stay_two():
    found = read_all(a_trace_a_turn("a") + a_trace_a_turn("b"))
    assert [essence(one.observations) for one in found] == [expected()] * 2


def test_ids_made_of_a_name_and_a_position_pair_nothing():
    calls = [{"type": "tool_call", "id": f"get_{n}", "name": "get", "arguments": {"n": n}} for n in (1, 2)]
    results = [{"type": "tool_call_response", "id": f"get_{n}", "response": f"of {n + 1}"} for n in (0, 1)]
    history = [message("user", "Go."), message("assistant", "Looking.", *calls), message("user", *results)]
    models = [model(0, history[:1], history[1]), model(3, history, message("assistant", "Done."))]
    adk = {"gcp.vertex.agent.event_id": "e"}
    tools = [
        tool(n, "get", f'{{"n": {n}}}', f'{{"result": "of {n}"}}', **adk, **{"gen_ai.tool.call.id": f"adk-{n}"})
        for n in (1, 2)
    ]
    for log in (models, models + tools):
        found = essence(read_one(log).observations)
        assert len(found) == 7 and found[4:6] == [("result", "of 1", 0), ("result", "of 2", 1)]


@pytest.mark.parametrize(("announced", "id"), [({"arguments": {"n": 1}}, "another"), ({}, "c")])
def test_a_tools_span_completes_the_call_that_the_model_made(announced, id):
    reply = message("assistant", {"type": "tool_call", "id": "c", "name": "get", **announced})
    log = [model(0, [message("user", "Go.")], reply), tool(1, "get", "{'n': 1}", "ok", **{"gen_ai.tool.call.id": id})]
    found = read_one(log)
    assert essence(found.observations)[1:] == [("call", "", "get", {"n": 1}, 0, 1), ("result", "ok", 0)]
    assert not found.lacks


def test_with_no_models_span_the_outermost_agent_gives_the_turns():
    def agent(number, asked, **where):
        attributes = {"openinference.span.kind": "AGENT", "input.value": asked, "output.value": "Done."}
        return span(number, attributes, **where)

    log = [agent(0, "Go.", seconds=9), tool(1, "Task", "{}", "ok", parent="s0"), agent(2, "yes", parent="s1")]
    assert outline(log) == [("user", "Go."), ("call", "Task"), ("result", "ok"), ("assistant", "Done.")]
    assert read_one(log).lacks == {"assistant"}


@pytest.mark.parametrize(
    "attributes", [{}, {"gcp.vertex.agent.tool_call_args": "{}", "gcp.vertex.agent.tool_response": "{}"}]
)
def test_a_tools_span_with_content_capture_off(attributes):
    log = [span(0, attributes, name="execute_tool pay"), span(1, attributes, name="execute_tool (merged)")]
    assert outline(log) == [("call", "pay"), ("result", "")]
    assert read_one(log).lacks >= {"arguments", "results"}


def test_calls_and_results_retold_in_prose_are_nobodys_turn():
    roles = enumerate(("user", "tool-call", "tool-response"))
    fields = {f"llm.input_messages.{n}.message.{key}": role for n, role in roles for key in ("role", "content")}
    assert outline([span(0, fields | {"openinference.span.kind": "LLM"})]) == [("user", "user")]


def test_text_that_was_embedded_is_not_the_users():
    embedding = langfuse()[0] | {"id": "e", "model": "text-embedding-3-small", "input": "yes, do", "output": None}
    assert essence(read_one([*langfuse(), embedding]).observations) == expected()
