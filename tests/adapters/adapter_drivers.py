"""One small chat application for each adapter, on the real framework, with a model that follows a script."""

import asyncio
import itertools
import json
from typing import NamedTuple

import pytest

_ids = itertools.count(1)


class Reply(NamedTuple):
    text: str
    calls: list  # of tool, arguments and id


def says(text="", *calls):
    """A model's message. Each call is a tool, its arguments, and perhaps an id."""
    return Reply(text, [(*call, f"call_{next(_ids)}")[:3] for call in calls])


def calls(*calls):
    return says("", *calls)


def as_json(args):
    return args if isinstance(args, str) else json.dumps(args)


def wait_for(coroutine):
    """Unlike `asyncio.run`, leaves alone the thread's own loop, which the frameworks' sync entry points keep."""
    loop = asyncio.new_event_loop()
    try:
        return loop.run_until_complete(coroutine)
    finally:
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()


class App:
    """Keeps each conversation's history as an application would. `told` is what the model read of each call."""

    def __init__(self, how, contract, tools, **options):
        self.how, self.contract, self.tools, self.options = how, contract, tools, options
        self.histories, self.script, self.told = {}, [], {}
        self.restart()

    def send(self, text, *script, conversation="chat"):
        """One run. With no text, the history is sent as it stands. Gives what the model was told of each call."""
        self.script = [says(each) if isinstance(each, str) else each for each in script]
        ids = [id for reply in self.script for _, _, id in reply.calls]
        self.histories[conversation] = self.run(list(self.histories.get(conversation, ())), text, conversation)
        assert not self.script
        return [self.told.get(id) for id in ids]

    def next_reply(self):
        reply = self.script.pop(0)
        if isinstance(reply, Exception):
            raise reply
        return reply

    def user_message(self, text):
        return {"role": "user", "content": text}


class Loop(App):
    def restart(self):
        self.adapter = self.guarded_tools()(self.contract, self.tools, **self.options)

    def run(self, messages, text, conversation):
        messages += [] if text is None else [self.user_message(text)]
        while True:
            if self.how == "async":
                reply = wait_for(self.create(self.client(is_async=True), messages))
                results = wait_for(self.adapter.arun(messages, reply, conversation=conversation))
            else:
                reply = (self.stream if self.how == "stream" else self.create)(self.client(), messages)
                results = self.adapter.run(messages, reply, conversation=conversation)
            messages += [*self.kept(reply), *results]
            if not results:
                return messages

    def client(self, is_async=False):
        http = pytest.importorskip("httpx2")

        def handle(request):
            body = json.loads(request.content)
            answer = self.answer(body)
            if not body.get("stream"):
                return http.Response(200, json=answer)
            events = (f"event: {each.get('type', '')}\ndata: {json.dumps(each)}\n\n" for each in self.events(answer))
            text = "".join(events).replace("event: \n", "")
            return http.Response(200, text=text, headers={"content-type": "text/event-stream"})

        transport = (http.AsyncClient if is_async else http.Client)(
            transport=http.MockTransport(handle), trust_env=False
        )
        return self.sdk(is_async)(api_key="none", base_url="http://127.0.0.1", http_client=transport, max_retries=0)


class OpenAIChat(Loop):
    def guarded_tools(self):
        from llmcontract.integrations.openai import GuardedTools

        return GuardedTools

    def sdk(self, is_async):
        openai = pytest.importorskip("openai")
        return openai.AsyncOpenAI if is_async else openai.OpenAI

    def create(self, client, messages):
        return client.chat.completions.create(model="scripted", messages=messages)

    def stream(self, client, messages):
        with client.chat.completions.stream(model="scripted", messages=messages) as stream:
            return stream.get_final_completion()

    def kept(self, reply):
        return [reply.choices[0].message]

    def answer(self, body):
        self.told |= {each["tool_call_id"]: each["content"] for each in body["messages"] if each["role"] == "tool"}
        reply = self.next_reply()
        made = [
            {"index": n, "id": id, "type": "function", "function": {"name": tool, "arguments": as_json(args)}}
            for n, (tool, args, id) in enumerate(reply.calls)
        ]
        message = {"role": "assistant", "content": reply.text or None, "tool_calls": made or None}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if made else "stop"}
        return {"id": "r", "object": "chat.completion", "created": 0, "model": "scripted", "choices": [choice]}

    def events(self, answer):
        (choice,) = answer["choices"]
        yield answer | {"object": "chat.completion.chunk", "choices": [{"delta": choice.pop("message"), **choice}]}


class OpenAIResponses(OpenAIChat):
    def create(self, client, messages):
        return client.responses.create(model="scripted", input=messages)

    def stream(self, client, messages):
        with client.responses.stream(model="scripted", input=messages) as stream:
            return stream.get_final_response()

    def kept(self, reply):
        return reply.output

    def events(self, answer):
        yield {"type": "response.created", "response": answer | {"output": []}}
        yield {"type": "response.completed", "response": answer}

    def answer(self, body):
        self.told |= {each["call_id"]: each["output"] for each in body["input"] if "output" in each}
        reply = self.next_reply()
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        output = (
            [{"type": "message", "id": f"m{next(_ids)}", "role": "assistant", "content": content}] if reply.text else []
        )
        output += [
            {"type": "function_call", "name": tool, "arguments": as_json(args), "call_id": id}
            for tool, args, id in reply.calls
        ]
        return {"id": "r", "object": "response", "created_at": 0, "model": "scripted", "output": output}


class Anthropic(Loop):
    def guarded_tools(self):
        from llmcontract.integrations.anthropic import GuardedTools

        return GuardedTools

    def sdk(self, is_async):
        anthropic = pytest.importorskip("anthropic")
        return anthropic.AsyncAnthropic if is_async else anthropic.Anthropic

    def create(self, client, messages):
        return client.messages.create(model="scripted", max_tokens=100, messages=messages)

    def stream(self, client, messages):
        with client.messages.stream(model="scripted", max_tokens=100, messages=messages) as stream:
            return stream.get_final_message()

    def kept(self, reply):
        return [{"role": "assistant", "content": reply.content}]

    def answer(self, body):
        blocks = [block for each in body["messages"] if isinstance(each["content"], list) for block in each["content"]]
        self.told |= {block["tool_use_id"]: block["content"] for block in blocks if block["type"] == "tool_result"}
        reply = self.next_reply()
        content = [{"type": "text", "text": reply.text}] if reply.text else []
        content += [{"type": "tool_use", "name": tool, "input": args, "id": id} for tool, args, id in reply.calls]
        usage = {"input_tokens": 1, "output_tokens": 1}
        return {"id": "r", "type": "message", "role": "assistant", "model": "m", "content": content, "usage": usage}

    def events(self, answer):
        yield {"type": "message_start", "message": answer | {"content": []}}
        for index, block in enumerate(answer["content"]):
            if block["type"] == "text":
                empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
            else:
                empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_stop"}


class LangChain(App):
    """A sync run keeps its history in a checkpointer. The others resend it."""

    def restart(self, middleware=()):
        pytest.importorskip("langchain")
        from langchain.agents import create_agent
        from langgraph.checkpoint.memory import InMemorySaver

        from llmcontract.integrations.langchain import ContractMiddleware

        self.adapter = ContractMiddleware(self.contract, **self.options)
        self.saver = getattr(self, "saver", InMemorySaver() if self.how == "sync" else None)
        middleware = [*middleware, self.adapter]
        self.agent = create_agent(self.model(), self.tools, middleware=middleware, checkpointer=self.saver)

    def model(app):
        from langchain_core.language_models import BaseChatModel
        from langchain_core.messages import AIMessage
        from langchain_core.outputs import ChatGeneration, ChatResult

        class Scripted(BaseChatModel):
            @property
            def _llm_type(self):
                return "scripted"

            def bind_tools(self, tools, **_):
                return self

            def _generate(self, messages, *_, **__):
                app.told |= {each.tool_call_id: each.content for each in messages if each.type == "tool"}
                reply = app.next_reply()
                made = [{"name": tool, "args": args, "id": id} for tool, args, id in reply.calls]
                message = AIMessage(
                    reply.text,
                    tool_calls=[each for each in made if not isinstance(each["args"], str)],
                    invalid_tool_calls=[each for each in made if isinstance(each["args"], str)],
                )
                return ChatResult(generations=[ChatGeneration(message=message)])

        return Scripted()

    def run(self, messages, text, conversation):
        from langchain_core.messages import RemoveMessage

        config = {"configurable": {"thread_id": conversation} if conversation else {}}
        agent = self.agent if conversation else self.agent.copy({"checkpointer": None})
        if self.saver and conversation:
            is_saved = agent.get_state(config).values.get("messages", []) == messages
            messages = [] if is_saved else [RemoveMessage(id="__remove_all__"), *messages]
        state = {"messages": messages + ([] if text is None else [self.user_message(text)])}
        if self.how == "stream":
            chunks = list(agent.stream(state, config, stream_mode=["messages", "values"]))
            self.last = [value for mode, value in chunks if mode == "values"][-1]
        else:
            self.last = agent.invoke(state, config) if self.how == "sync" else wait_for(agent.ainvoke(state, config))
        return self.last["messages"]


class OpenAIAgents(App):
    def restart(self):
        agents = pytest.importorskip("agents")
        from agents.testing import ScriptedModel

        from llmcontract.integrations.openai_agents import AgentGuard

        self.adapter, self.model = AgentGuard(self.contract, **self.options), ScriptedModel()
        tools = [agents.function_tool(tool) if callable(tool) else tool for tool in self.tools]
        self.agent = self.adapter.protect(agents.Agent("clerk", model=self.model, tools=tools))

    def run(self, items, text, conversation):
        if conversation is None:
            return self._run(items, text)
        with self.adapter.conversation(conversation):
            return self._run(items, text)

    def _run(self, items, text):
        from agents import RunConfig, Runner

        self.model.extend(map(agents_step, self.script))
        self.script = []
        items += [] if text is None else [self.user_message(text)]
        options = {"run_config": RunConfig(tool_not_found_behavior="return_error_to_model"), "max_turns": 20}

        async def streamed():
            result = Runner.run_streamed(self.agent, items, **options)
            async for _ in result.stream_events():
                pass
            return result

        if self.how == "sync":
            self.last = Runner.run_sync(self.agent, items, **options)
        else:
            self.last = wait_for(streamed() if self.how == "stream" else Runner.run(self.agent, items, **options))
        self.model.assert_complete()
        self.told |= {each["call_id"]: str(each["output"]) for each in self.model.last_call.input if "output" in each}
        return self.last.to_input_list()


def agents_step(reply):
    from agents.testing import assistant_message, function_call

    if isinstance(reply, Exception):
        return reply
    said = [assistant_message(reply.text, item_id=f"msg_{next(_ids)}")] if reply.text else []
    return said + [function_call(tool, as_json(args), call_id=id) for tool, args, id in reply.calls]


class PydanticAI(App):
    def restart(self, capabilities=()):
        pydantic_ai = pytest.importorskip("pydantic_ai")
        from pydantic_ai.models.function import DeltaToolCall, FunctionModel

        from llmcontract.integrations.pydantic_ai import ContractCapability

        def next_reply(messages):
            for part in (part for each in messages if each.kind == "request" for part in each.parts):
                if hasattr(part, "tool_call_id"):
                    self.told[part.tool_call_id] = str(part.content)
            return self.next_reply()

        async def answer(messages, _):
            reply = next_reply(messages)
            made = [pydantic_ai.ToolCallPart(*call) for call in reply.calls]
            return pydantic_ai.ModelResponse(([pydantic_ai.TextPart(reply.text)] if reply.text else []) + made)

        async def stream(messages, _):
            reply = next_reply(messages)
            for character in reply.text:
                yield character
            for n, (tool, args, id) in enumerate(reply.calls):
                yield {n: DeltaToolCall(tool, as_json(args), tool_call_id=id)}

        self.adapter = ContractCapability(self.contract, **self.options)
        self.agent = pydantic_ai.Agent(
            FunctionModel(answer, stream_function=stream),
            tools=self.tools,
            capabilities=[self.adapter, *capabilities],
            output_type=[str, pydantic_ai.DeferredToolRequests],
            retries=3,
        )

    def user_message(self, text):
        from pydantic_ai import ModelRequest

        return ModelRequest.user_text_prompt(text)

    def run(self, messages, text, conversation, **more):
        async def drain(_, events):
            async for _ in events:
                pass

        options = {"message_history": messages, "conversation_id": conversation, **more}
        if self.how == "sync":
            self.last = self.agent.run_sync(text, **options)
        else:
            handler = drain if self.how == "stream" else None
            self.last = wait_for(self.agent.run(text, event_stream_handler=handler, **options))
        return self.last.all_messages()


APPS = [
    (app, how)
    for app in (OpenAIChat, OpenAIResponses, Anthropic, LangChain, OpenAIAgents, PydanticAI)
    for how in ("sync", "async", "stream")
]
