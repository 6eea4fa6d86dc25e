"""OpenAI's and Anthropic's APIs on loopback, with a model that follows a script."""

import json
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def scripted_api(script, home):
    """Each line of `script` is a text, or a tool and its arguments. Gives a program's environment, and its requests."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.script, server.requests = list(script), []
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        environment = {
            "PATH": os.defpath,
            "HOME": str(home),
            "OPENAI_BASE_URL": f"{url}/v1",
            "OPENAI_API_KEY": "none",
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "none",
            # Whatever else a program tries to reach comes here too, and is turned down.
            "HTTP_PROXY": url,
            "HTTPS_PROXY": url,
            "NO_PROXY": "127.0.0.1",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        try:
            yield environment, server.requests
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        request, answer = json.loads(text), _APIS.get(self.path.partition("?")[0])
        if answer is None:
            return self.send_error(404)
        offered = [tool.get("function", tool)["name"] for tool in request.get("tools") or ()]
        line = "Aside."  # a request without tools is no part of the chat
        if offered:
            self.server.requests.append(text)
            line = self.server.script.pop(0)
        if not isinstance(line, str):
            line = next(name for name in offered if name.endswith(line[0])), line[1]
        body = answer(line, f"id_{len(self.server.requests)}")
        data = ("".join(_events(body)) if request.get("stream") else json.dumps(body)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if request.get("stream") else "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def _chat(line, id):
    message = {"role": "assistant", "content": line}
    if not isinstance(line, str):
        function = {"name": line[0], "arguments": json.dumps(line[1])}
        message |= {"content": None, "tool_calls": [{"id": id, "type": "function", "function": function}]}
    choice = {"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}
    return {"id": id, "object": "chat.completion", "created": 1, "model": "scripted", "choices": [choice]}


def _responses(line, id):
    if isinstance(line, str):
        content = [{"type": "output_text", "text": line, "annotations": []}]
        item = {"type": "message", "role": "assistant", "content": content}
    else:
        item = {"type": "function_call", "call_id": id, "name": line[0], "arguments": json.dumps(line[1])}
    output = [item | {"id": f"item_{id}", "status": "completed"}]
    return {
        "id": id,
        "object": "response",
        "created_at": 1,
        "model": "scripted",
        "status": "completed",
        "output": output,
    }


def _messages(line, id):
    if isinstance(line, str):
        block, reason = {"type": "text", "text": line}, "end_turn"
    else:
        block, reason = {"type": "tool_use", "id": id, "name": line[0], "input": line[1]}, "tool_use"
    message = {"id": f"msg_{id}", "type": "message", "role": "assistant", "model": "scripted", "content": [block]}
    return message | {"stop_reason": reason, "usage": {"input_tokens": 1, "output_tokens": 1}}


def _events(message):
    """One of Anthropic's messages, streamed."""
    (block,) = message["content"]
    if block["type"] == "text":
        empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
    else:
        empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    events = {
        "message_start": {"message": message | {"content": [], "stop_reason": None}},
        "content_block_start": {"index": 0, "content_block": block | empty},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": message["stop_reason"]}, "usage": message["usage"]},
        "message_stop": {},
    }
    return (f"event: {kind}\ndata: {json.dumps({'type': kind} | event)}\n\n" for kind, event in events.items())


_APIS = {"/v1/chat/completions": _chat, "/v1/responses": _responses, "/v1/messages": _messages}
