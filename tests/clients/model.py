"""A scripted model behind the three APIs that the clients speak. It records each request that it is sent."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SUMMARY = "<state_snapshot>The earlier talk, in short.</state_snapshot>"
ROUTE = '{"complexity_reasoning": "Hard.", "complexity_score": 90}'


@dataclass
class Step:
    """A call of a tool, by the client's name for it, or else some words. Many `tokens` make a client compact."""

    tool: str | None = None
    arguments: dict | str = field(default_factory=dict)
    text: str = "Done."
    tokens: int = 10
    is_refusal: bool = False
    hangs: bool = False


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.steps = []
        self.requests = []  # those of the conversation itself
        self.asides = []  # those for a title or a summary, or from `okf learn`
        self.aside = Step(text=SUMMARY)  # the answer to those
        self.is_over = threading.Event()  # ends a step that hangs
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, request):
        if _is_aside(request):
            self.asides.append(request)
            is_routing = "complexity_score" in json.dumps(request.get("generationConfig"))  # Gemini CLI picks a model.
            return Step(text=ROUTE) if is_routing else self.aside
        self.requests.append(request)
        return self.steps.pop(0) if self.steps else Step()


def strings(value):
    """Every string in a request."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


def _is_aside(request):
    turns = request.get("messages") or request.get("input") or request.get("contents")
    last = "\n".join(strings(turns[-1]))
    if "CONTEXT CHECKPOINT COMPACTION" in last or "create a detailed summary of the conversation" in last:
        return True
    listed = [item.get("tools") for item in turns if isinstance(item, dict)]
    return not any(strings([request.get("tools"), listed]))


def _anthropic(step, number):
    usage = {"input_tokens": step.tokens, "output_tokens": 1}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "mock", "content": []}
    if step.tool:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": step.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
    else:
        block = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": step.text}
    reason = "refusal" if step.is_refusal else "tool_use" if step.tool else "end_turn"
    return [
        {"type": "message_start", "message": message | {"usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]


def _openai(step, number):
    if step.tool:
        item = {"type": "custom_tool_call", "call_id": f"call_{number}", "name": step.tool, "input": step.arguments}
    else:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step.text}]}
    usage = {"input_tokens": step.tokens, "output_tokens": 1, "total_tokens": step.tokens + 1}
    if step.is_refusal:
        error = {"code": "invalid_prompt", "message": "The prompt was flagged under the usage policy."}
        return [{"type": "response.failed", "response": {"id": f"resp_{number}", "error": error}}]
    return [
        {"type": "response.created", "response": {"id": f"resp_{number}"}},
        {"type": "response.output_item.done", "item": item | {"id": f"item_{number}"}},
        {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}},
    ]


def _google(step):
    part = {"functionCall": {"name": step.tool, "args": step.arguments}} if step.tool else {"text": step.text}
    usage = {"promptTokenCount": step.tokens, "candidatesTokenCount": 1, "totalTokenCount": step.tokens + 1}
    if step.is_refusal:
        return {"candidates": [{"finishReason": "SAFETY"}], "usageMetadata": usage}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return {"candidates": [candidate], "usageMetadata": usage}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        number = len(self.server.requests) + len(self.server.asides)
        if path.endswith(("count_tokens", ":countTokens")):
            self._send("application/json", json.dumps({"input_tokens": 10, "totalTokens": 10}))
            return
        step = self.server.answer(request)
        if step.hangs:
            self.server.is_over.wait(120)
        elif path.endswith(":generateContent"):
            self._send("application/json", json.dumps(_google(step)))
        elif path.endswith(":streamGenerateContent"):
            self._send("text/event-stream", f"data: {json.dumps(_google(step))}\n\n")
        else:
            events = (_anthropic if path.endswith("/messages") else _openai)(step, number)
            self._send("text/event-stream", "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events))

    def _send(self, media_type, text):
        data = text.encode()
        self.send_response(200)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
