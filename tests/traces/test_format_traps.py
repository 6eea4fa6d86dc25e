"""What is particular to each format."""

import json

import log_writers
import pytest
from log_reading import outline, read, read_all, read_one
from log_writers import STEPS, Step, Use, essence, expected, lines, spans


def user(text):
    return {"role": "user", "content": text}


def test_positions_count_system_messages_and_arguments_stay_as_written():
    calls = [{"id": id, "function": {"name": "f", "arguments": "{not json"}} for id in "ab"]
    found = read_one([{"role": "System", "content": "x"}, user("hi"), {"role": "assistant", "tool_calls": calls}])
    assert [(s.message_index, s.call_index, s.args) for s in found.observations] == [
        (1, 0, None),
        (2, 0, "{not json"),
        (2, 1, "{not json"),
    ]
    assert found.lacks == {"time"}


def test_a_legacy_function_call_pairs_with_its_result():
    call = {"role": "assistant", "content": None, "function_call": {"name": "f", "arguments": "{}"}}
    found = read_one([call, {"role": "function", "name": "f", "content": "done"}])
    assert essence(found.observations) == [("call", "", "f", {}, 0, 1), ("result", "done", 0)]


def test_calls_of_one_message_that_share_an_id_keep_their_own_results():
    steps = [Step("assistant", "", (Use("0", "a", {}, "of a"), Use("0", "b", {}, "of b")))]
    assert essence(read_one(log_writers.openai_chat(steps)).observations) == expected(steps)


def test_what_a_log_lacks_is_named():
    call = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "f"}}]}
    assert read_one([call, {"role": "assistant", "content": "done"}]).lacks == {"user", "arguments", "results", "time"}


@pytest.mark.parametrize(
    "stamp", ["2023-11-14T22:13:20Z", "2023-11-14 23:13:20+01:00", "2023-11-14T22:13:20", 1.7e9, 1.7e12]
)
def test_a_time_may_be_spelled_in_several_ways(stamp):
    found = read_one([user("a"), user("b") | {"timestamp": stamp}, user("c")])
    assert [seen.at for seen in found.observations] == [1.7e9] * 3


def test_lines_of_several_conversations_are_sorted_out():
    found = read_all(lines({"session_id": id, "message": user(text)} for id, text in ("a1", "b2", "a3")))
    assert [(one.id, [seen.text for seen in one.observations]) for one in found] == [("a", ["1", "3"]), ("b", ["2"])]


def test_a_wrapper_gives_its_id_and_metadata_and_not_its_expectations():
    record = {"id": "r1", "reward": 0.5, "metadata": {"team": "x"}, "log": {"model": "m", "turns": [user("hi")]}}
    found = read_one(record | {"expected_messages": [user("yes")]})
    assert (found.id, found.meta) == ("r1", {"id": "r1", "reward": 0.5, "team": "x", "model": "m"})
    assert [one.id for one in read_all({"first": [user("a")], "second": [user("b")]})] == ["first", "second"]


def test_an_element_of_a_wrapper_that_holds_nothing_is_named():
    found, [problem] = read({"runs": [{"messages": [user("a")]}, {"crashed": True}, {"messages": [user("b")]}]})
    assert [one.index for one in found] == [0, 2]
    assert problem.startswith("line 1: runs[1]: found no conversation")


def test_tau2_keeps_the_users_calls_and_markers_out():
    messages = [
        {"role": "assistant", "content": json.dumps({"message": "Shall I?\nSay yes."})},
        {"role": "user", "content": None, "tool_calls": [{"id": "u", "name": "reboot", "requestor": "user"}]},
        {"role": "tool", "id": "u", "content": "yes", "requestor": "user"},
        {"role": "assistant", "tool_calls": [{"id": "a", "name": "f", "arguments": {}}]},
        {"role": "tool", "id": "a", "content": "Error: no"},
        {"role": "user", "content": "Bye. ###STOP###"},
    ]
    log = {
        "tasks": [{"initial_state": {"message_history": [user("x")]}}],
        "simulations": [log_writers.tau2() | {"messages": messages}],
    }
    assert outline(log) == [
        ("assistant", "Shall I?\nSay yes."),
        ("call", "f"),
        ("error", "Error: no"),
        ("user", "Bye."),
    ]


def test_text_beside_a_result_is_the_users_and_text_inside_is_not():
    result = {
        "type": "tool_result",
        "tool_use_id": "1",
        "content": [{"type": "text", "text": t} for t in ("yes", "do")],
    }
    assert outline([user([result, {"type": "text", "text": "stop"}])]) == [("result", "yes\ndo"), ("user", "stop")]


def test_tools_that_the_provider_runs_are_calls():
    items = [
        {"type": "mcp_call", "id": "1", "server_label": "shop", "name": "pay", "arguments": "{}", "error": "no"},
        {"type": "web_search_call", "id": "2", "status": "completed", "action": {"query": "q"}},
    ]
    assert outline(items) == [("call", "mcp__shop__pay"), ("error", "no"), ("call", "web_search"), ("result", "")]
    blocks = [
        {"type": "server_tool_use", "id": "1", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "1", "content": {"type": "web_search_tool_result_error"}},
    ]
    assert [source for source, _ in outline([{"role": "assistant", "content": blocks}])] == ["call", "error"]


def test_adk_retelling_another_agent_is_not_the_user():
    retold = {"role": "user", "parts": [{"text": "For context:"}, {"text": "[helper] said: yes"}]}
    assert outline([retold, {"role": "user", "parts": [{"text": "For context: I am late"}]}]) == [
        ("user", "For context: I am late")
    ]


def test_gemini_cli_keeps_what_a_rewind_hides_and_hears_only_the_user():
    header, *rest = log_writers.gemini_cli()
    context = {"id": "x", "timestamp": rest[0]["timestamp"], "type": "user", "content": "<session_context>yes"}
    log = [header, {"$set": {"messages": [context]}}, *rest, {"$rewindTo": rest[0]["id"]}, {"$set": {"messages": []}}]
    assert essence(read_one(lines(log)).observations) == expected()
    assert "user" in read_one(lines([header | {"kind": "subagent"}, *rest])).lacks


@pytest.mark.parametrize(
    ("logged", "text"),
    [
        ("{'paid': True, 'by': None, 'name': \"O'Neil\"}", '{"paid": true, "by": null, "name": "O\'Neil"}'),
        ("[{'a': (1, 2)}]", '[{"a": [1, 2]}]'),
        *((odd, odd) for odd in ("{'a': print(1)}", "{'a', 'b'}", "{'a': b'x'}", "{'cut", "['" + "[" * 500)),
    ],
)
def test_a_result_that_python_printed_is_json(logged, text):
    steps = [Step("assistant", "", (Use("1", "f", {}, logged),))]
    assert outline(log_writers.openai_responses(steps))[-1] == ("result", text)


def claude(kind, content, **more):
    return {"type": kind, "sessionId": "s", "message": {"role": kind, "content": content}, **more}


def test_claude_code_hears_only_what_the_user_typed():
    use = claude(
        "assistant",
        [{"type": "text", "text": "mine"}, {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}}],
    )
    log = [
        claude("user", "yes", isMeta=True),
        claude("user", "yes", isCompactSummary=True),
        claude("user", "yes", isSidechain=True),
        claude("user", "<local-command-stdout>yes</local-command-stdout>"),
        claude("user", "<system-reminder>yes</system-reminder>\nno"),
        claude(
            "user",
            "<command-message>ship</command-message><command-name>/ship</command-name><command-args>now</command-args>",
        ),
        {"type": "stream_event", "session_id": "s", "event": {"delta": {"text": "mine"}}},
        {"type": "progress", "sessionId": "s", "data": {"message": use}},
        use | {"isSidechain": True},
        {"type": "attachment", "sessionId": "s", "attachment": {"type": "queued_command", "prompt": "wait"}},
    ]
    assert outline(lines(log)) == [("user", "no"), ("user", "/ship now"), ("call", "Bash"), ("user", "wait")]


@pytest.mark.parametrize("write", [log_writers.claude_code, log_writers.codex])
def test_sessions_in_one_file_are_apart(write):
    found = read_all(lines(write(session="a") + write(session="b")))
    assert [(one.id, essence(one.observations)) for one in found] == [("a", expected()), ("b", expected())]


@pytest.mark.parametrize(
    ("output", "source"),
    [
        ("Exit code: 0\nOutput:\nExit code: 1", "result"),
        ("Chunk ID: 1\nProcess exited with code 2\nOutput:\n", "error"),
        (json.dumps({"output": "", "metadata": {"exit_code": 1}}), "error"),
    ],
)
def test_a_codex_command_fails_by_its_exit_code(output, source):
    steps = [Step("assistant", "", (Use("1", "shell", {}, output),))]
    assert outline(lines(log_writers.codex(steps))) == [("call", "shell"), (source, output)]


def test_codex_exec_events():
    command = {"id": "1", "type": "command_execution", "command": "ls"}
    events = [
        {"type": "thread.started", "thread_id": "t"},
        {"type": "turn.started"},
        {"type": "item.started", "item": command},
        {"type": "item.completed", "item": command | {"aggregated_output": "no", "exit_code": 2}},
        {
            "type": "item.completed",
            "item": {"id": "2", "type": "mcp_tool_call", "server": "s", "tool": "t", "arguments": {}},
        },
        {"type": "item.completed", "item": {"id": "3", "type": "agent_message", "text": "Done"}},
    ]
    assert outline(lines(events)) == [
        ("call", "command_execution"),
        ("error", "no"),
        ("call", "mcp__s__t"),
        ("result", ""),
        ("assistant", "Done"),
    ]


def request(id, tool="pay", **more):
    return {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": tool, **more}}


def response(id, text="paid", **more):
    return {"jsonrpc": "2.0", "id": id, "result": {"content": [{"type": "text", "text": text}], **more}}


def test_our_proxys_record_keeps_refusals_answers_and_conversations():
    log = [
        {"dir": "client", "msg": request(1), "refused": True, "at": 5, "conversation": "a"},
        {"dir": "server", "msg": response(1, "refused", isError=True)},
        {"dir": "client", "msg": request(2, "look"), "conversation": "b"},
        {"dir": "user", "text": "accept", "reading": "confirms", "proposal": "Pay?", "conversation": "a", "at": 6},
        {"dir": "client", "msg": request(3), "conversation": "a"},
        {"dir": "server", "msg": response(2, "seen")},
        {"dir": "server", "msg": response(3)},
    ]
    a, b = read_all(lines(log))
    assert [(seen.source, seen.text, seen.refused, seen.reading, seen.at) for seen in a.observations] == [
        ("call", "", True, None, 5),
        ("assistant", "Pay?", False, None, 6),
        ("user", "accept", False, "confirms", 6),
        ("call", "", False, None, 6),
        ("result", "paid", False, None, 6),
    ]
    assert (b.id, [seen.text for seen in b.observations]) == ("b", ["", "seen"])


def test_mcp_requests_of_the_server_and_retries_are_not_results_or_calls():
    frames = [
        request(1),
        {"jsonrpc": "2.0", "id": 1, "method": "elicitation/create"},
        {"jsonrpc": "2.0", "id": 1, "result": {"action": "accept", "content": {}}},
        {"jsonrpc": "2.0", "id": 1, "result": {"resultType": "input_required", "requestState": "x"}},
        request(2, requestState="x"),
        {"jsonrpc": "2.0", "id": 2, "error": {"code": -1, "message": "declined"}},
    ]
    assert essence(read_one(lines(frames)).observations) == [("call", "", "pay", {}, 0, 1), ("error", "declined", 0)]


def test_each_mcp_handshake_begins_a_conversation():
    session = [{"jsonrpc": "2.0", "id": 0, "method": "initialize"}, request(1), response(1)]
    assert [len(one.observations) for one in read_all(lines(session * 2))] == [2, 2]


def is_tool(span):
    return "gen_ai.tool.name" in span["attributes"]


def test_traces_are_apart_unless_they_share_a_session():
    both = spans(trace="a") + spans(trace="b")
    assert [one.id for one in read_all(both)] == ["a", "b"]
    split = [span | {"trace_id": "a" if span["span_id"] < "s5" else "b"} for span in spans()]
    for span in split:
        span["attributes"]["gen_ai.conversation.id"] = "chat"
    found = read_one(split)
    assert (found.id, essence(found.observations)) == ("chat", expected())


@pytest.mark.parametrize("kept", [2, 3])
def test_a_history_cut_to_its_last_messages_loses_no_second_yes(kept):
    log = spans()
    for span in (span for span in log if not is_tool(span)):
        history = json.loads(span["attributes"]["gen_ai.input.messages"])
        span["attributes"]["gen_ai.input.messages"] = json.dumps(history[-kept:])
    assert essence(read_one(log).observations) == expected()


def test_tool_spans_without_payloads_say_what_they_lack_unless_a_model_span_shows_it():
    log = spans()
    for span in filter(is_tool, log):
        span["attributes"] = {"gen_ai.tool.name": span["attributes"]["gen_ai.tool.name"]}
    assert read_one(list(filter(is_tool, log))).lacks == {"user", "assistant", "arguments", "results"}
    found = read_one(log)
    assert (essence(found.observations), found.lacks) == (expected(), set())


def test_the_same_call_twice_is_two_calls_in_spans():
    steps = [STEPS[0], *(Step("assistant", "", (Use(id, "pay", {}, "paid"),)) for id in "ab"), STEPS[-1]]
    assert essence(read_one(spans(steps)).observations) == expected(steps)


def test_a_span_with_cut_messages_is_named():
    log = spans()
    log[0]["attributes"]["gen_ai.input.messages"] = '[{"role": "user", "par'
    assert read(log)[1] == ["line 1, [0]: the messages of a span are cut short or are not valid JSON"]


def test_inspect_shows_a_subagents_calls_and_resolves_attachments():
    sample = log_writers.inspect_sample([Step("assistant", "", (Use("1", "delegate", {}, "attachment://h"),))])
    sample["attachments"] = {"h": "long"}
    sample["events"] = [
        {"event": "tool", "id": id, "function": name, "result": "ok"} for id, name in ("1d", ("2", "rm"))
    ]
    assert outline({"samples": [sample]}) == [
        ("call", "delegate"),
        ("call", "rm"),
        ("result", "ok"),
        ("result", "long"),
    ]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda text: text,
        lambda text: json.dumps(text),
        lambda text: json.dumps({"type": "tool", "data": {"content": text}}),
        lambda text: json.dumps({"name": "get_order", "response": {"result": text}}),
        lambda text: json.dumps({"content": [{"type": "text", "text": text}], "isError": False}),
    ],
    ids=["bare", "quoted", "langchain", "gemini", "mcp"],
)
def test_a_tool_spans_output_is_unwrapped_and_goes_to_its_own_call(wrap):
    steps = [STEPS[0], Step("assistant", "", tuple(Use(id, "get_order", {"id": id}, f"of {id}") for id in "ab"))]
    log = spans(steps)
    for span, id in zip(log, "ab", strict=False):  # the second call runs first
        span["attributes"] |= {"gen_ai.tool.call.arguments": id, "gen_ai.tool.call.result": wrap(f"of {id}")}
    assert essence(read_one(log).observations)[-2:] == [("result", "of b", 1), ("result", "of a", 0)]


@pytest.mark.parametrize(
    "record",
    [
        {"messages": [user("hi")], "tool_calls": [{"name": "rm", "arguments": {}}]},
        {"model": "m", "prompt": "hi", "steps": [{"tool": "rm"}]},
    ],
)
def test_a_record_whose_calls_we_cannot_place_is_not_passed_as_clean(record):
    found, problems = read(record)
    assert (found, len(problems)) == ([], 1)
