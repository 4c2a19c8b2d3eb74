"""The four model APIs: how each words a request, a streamed answer and an error."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any
from uuid import uuid4

from tests.real.script import Fail, Request, Say, Tool

# What every answer claims to have used. The three do not overlap.
INPUT_TOKENS, OUTPUT_TOKENS, CACHED_TOKENS = 1000, 50, 200
_PROMPT_TOKENS = INPUT_TOKENS + CACHED_TOKENS

Json = dict[str, Any]


class Api(ABC):
    path: str  # A part of the URL that only this API's requests have.

    @abstractmethod
    def request(self, path: str, body: Json) -> Request: ...

    @abstractmethod
    def shell(self, command: str) -> Tool: ...

    @abstractmethod
    def stream(self, request: Request, answer: Say | Tool) -> Iterator[Json]: ...

    @abstractmethod
    def filtered(self, request: Request) -> Iterator[Json]: ...

    def error(self, failure: Fail) -> Json:
        return {"error": {"message": failure.message, **failure.details}}

    def error_event(self, failure: Fail) -> Json:
        return self.error(failure)


class AnthropicMessages(Api):
    path = "/v1/messages"

    def request(self, path, body):
        said = [message["content"] for message in body["messages"] if message["role"] == "user"]
        blocks = [block for content in said if isinstance(content, list) for block in content]
        results = [_text(block.get("content")) for block in blocks if block["type"] == "tool_result"]
        tools = {tool["name"]: tool.get("input_schema") for tool in body.get("tools", [])}
        return Request(_text(said), results, tools, tools.get("StructuredOutput"), body["model"], body)

    def shell(self, command):
        return Tool("Bash", {"command": command})

    def stream(self, request, answer):
        usage = {"input_tokens": INPUT_TOKENS, "cache_read_input_tokens": CACHED_TOKENS, "output_tokens": 1}
        message = {"id": _id("msg"), "type": "message", "role": "assistant", "model": request.model}
        yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
        if isinstance(answer, Say):
            block, stop = {"type": "text", "text": ""}, "end_turn"
            deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(answer.text)]
        else:
            block, stop = (
                {"type": "tool_use", "id": _id("toolu"), "name": answer.name, "input": {}},
                "tool_use",
            )
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(answer.arguments)}]
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        yield from ({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": 0}
        yield {
            "type": "message_delta",
            "delta": {"stop_reason": stop},
            "usage": {"output_tokens": OUTPUT_TOKENS},
        }
        yield {"type": "message_stop"}

    def filtered(self, request):
        yield next(self.stream(request, Say("")))
        yield {"type": "message_delta", "delta": {"stop_reason": "refusal"}, "usage": {"output_tokens": 0}}
        yield {"type": "message_stop"}

    def error(self, failure):
        kinds = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}
        error = {"type": kinds.get(failure.status, "api_error")} | super().error(failure)["error"]
        return {"type": "error", "error": error}


class OpenAiResponses(Api):
    path = "/responses"

    def request(self, path, body):
        said = [item["content"] for item in body["input"] if item.get("role") == "user"]
        results = [_text(item["output"]) for item in body["input"] if "output" in item]
        tools = {tool["name"]: tool.get("parameters") for tool in body.get("tools", []) if "name" in tool}
        groups = [tool for tool in body.get("tools", []) if tool["type"] == "namespace"]
        tools |= {
            f"{group['name']}.{tool['name']}": tool.get("parameters") for group in groups for tool in group["tools"]
        }
        schema = body.get("text", {}).get("format", {}).get("schema")
        return Request(_text(said), results, tools, schema, body["model"], body)

    def shell(self, command):
        return Tool("exec_command", {"cmd": command})

    def stream(self, request, answer):
        if isinstance(answer, Say):
            content = [{"type": "output_text", "text": answer.text}]
            item = {"type": "message", "role": "assistant", "content": content}
        else:
            namespace, _, name = answer.name.rpartition(".")
            call = {"call_id": _id("call"), "name": name, "arguments": json.dumps(answer.arguments)}
            item = {"type": "function_call", "namespace": namespace or None, **call}
        usage = {
            "input_tokens": _PROMPT_TOKENS,
            "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
            "output_tokens": OUTPUT_TOKENS,
            "total_tokens": _PROMPT_TOKENS + OUTPUT_TOKENS,
        }
        response = {"id": _id("resp")}
        yield {"type": "response.created", "response": response}
        yield {"type": "response.output_item.done", "output_index": 0, "item": item | {"id": _id("item")}}
        yield {"type": "response.completed", "response": response | {"usage": usage}}

    def filtered(self, request):
        response = {"id": _id("resp"), "incomplete_details": {"reason": "content_filter"}}
        yield {"type": "response.incomplete", "response": response}

    def error_event(self, failure):
        return {"type": "response.failed", "response": {"id": _id("resp"), **self.error(failure)}}


class ChatCompletions(Api):
    path = "/chat/completions"

    def request(self, path, body):
        said = [message["content"] for message in body["messages"] if message["role"] == "user"]
        results = [_text(message["content"]) for message in body["messages"] if message["role"] == "tool"]
        tools = {tool["function"]["name"]: tool["function"]["parameters"] for tool in body.get("tools", [])}
        return Request(_text(said), results, tools, None, body["model"], body)

    def shell(self, command):
        return Tool("bash", {"command": command, "description": "Run a command"})

    def stream(self, request, answer):
        if isinstance(answer, Say):
            deltas, stop = [{"content": piece} for piece in _pieces(answer.text)], "stop"
        else:
            function = {"name": answer.name, "arguments": json.dumps(answer.arguments)}
            call = {"index": 0, "id": _id("call"), "type": "function", "function": function}
            deltas, stop = [{"tool_calls": [call]}], "tool_calls"
        usage = {
            "prompt_tokens": _PROMPT_TOKENS,
            "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
            "completion_tokens": OUTPUT_TOKENS,
        }
        chunk = {"id": _id("chat"), "object": "chat.completion.chunk", "model": request.model}
        yield from (chunk | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas)
        yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": stop}], "usage": usage}

    def filtered(self, request):
        yield {"id": _id("chat"), "choices": [{"index": 0, "delta": {}, "finish_reason": "content_filter"}]}


class Gemini(Api):
    path = ":streamGenerateContent"

    def request(self, path, body):
        parts = [part for content in body["contents"] if content["role"] == "user" for part in content["parts"]]
        results = [json.dumps(part["functionResponse"]["response"]) for part in parts if "functionResponse" in part]
        declared = [function for tool in body.get("tools", []) for function in tool.get("functionDeclarations", [])]
        tools = {function["name"]: function.get("parametersJsonSchema") for function in declared}
        return Request(_text(parts), results, tools, None, path.partition(":")[0].rpartition("/")[2], body)

    def shell(self, command):
        return Tool("run_shell_command", {"command": command})

    def stream(self, request, answer):
        if isinstance(answer, Say):
            *first, last = [{"text": piece} for piece in _pieces(answer.text)]
        else:
            first, last = [], {"functionCall": {"name": answer.name, "args": answer.arguments}}
        usage = {
            "promptTokenCount": _PROMPT_TOKENS,
            "cachedContentTokenCount": CACHED_TOKENS,
            "candidatesTokenCount": OUTPUT_TOKENS,
            "totalTokenCount": _PROMPT_TOKENS + OUTPUT_TOKENS,
        }
        yield from ({"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in first)
        candidate = {"content": {"role": "model", "parts": [last]}, "finishReason": "STOP"}
        yield {"candidates": [candidate], "usageMetadata": usage}

    def filtered(self, request):
        yield {"candidates": [{"finishReason": "SAFETY"}]}

    def error(self, failure):
        kinds = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED"}
        error = {"code": failure.status, "status": kinds.get(failure.status, "INTERNAL")}
        return {"error": error | super().error(failure)["error"]}


APIS = (AnthropicMessages(), OpenAiResponses(), ChatCompletions(), Gemini())


def _text(content: str | Json | list | None) -> str:
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text, content)))
    return content.get("text", "") if isinstance(content, dict) else content or ""


def _pieces(text: str) -> list[str]:
    """Models stream their text in scraps."""
    return [text[start : start + 16] for start in range(0, len(text), 16)] or [""]


def _id(prefix: str) -> str:
    return f"{prefix}_{uuid4().hex}"
