"""A scripted stand-in for Anthropic's Messages API, on loopback."""

import contextlib
import json
import queue
import threading
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import Json


@dataclass
class Answer:
    """What the model says to one request: text, a tool call, or an HTTP error."""

    text: str = ""
    tool: str = ""
    arguments: Json = field(default_factory=dict)
    status: int = 200
    # If given, the answer waits for it.
    gate: threading.Event | None = None

    def events(self, model: str) -> Iterator[Json]:
        usage = {"input_tokens": 12, "output_tokens": 7}
        message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
        start = {**message, "model": model, "content": [], "usage": usage}
        yield {"type": "message_start", "message": start}

        blocks: list[tuple[Json, Json]] = []
        if self.text:
            blocks.append(({"type": "text", "text": ""}, {"type": "text_delta", "text": self.text}))
        if self.tool:
            call = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": self.tool}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(self.arguments)}
            blocks.append(({**call, "input": {}}, delta))
        for index, (opening, content) in enumerate(blocks):
            yield {"type": "content_block_start", "index": index, "content_block": opening}
            yield {"type": "content_block_delta", "index": index, "delta": content}
            yield {"type": "content_block_stop", "index": index}

        reason = "tool_use" if self.tool else "end_turn"
        yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
        yield {"type": "message_stop"}


class MockApi(ThreadingHTTPServer):
    """Gives each request of the main conversation the next answer in its script."""

    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.script = queue.SimpleQueue[Answer]()
        # The answer once the script has run out.
        self.default_answer = Answer("unscripted")
        # Every request for a message, and those of the main conversation.
        self.requests: list[Json] = []
        self.turns: list[Json] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def will_say(self, *answers: Answer) -> None:
        for answer in answers:
            self.script.put(answer)

    def answer(self, request: Json) -> Answer:
        self.requests.append(request)
        # Claude Code also asks for titles and the like, and offers no tools then.
        if not request.get("tools"):
            return Answer("side request")
        self.turns.append(request)
        return self.default_answer if self.script.empty() else self.script.get()


class Handler(BaseHTTPRequestHandler):
    server: MockApi

    def log_message(self, format: str, *arguments: object) -> None:
        pass

    def respond(self, status: int, kind: str, body: str) -> None:
        # The client hangs up when a turn is interrupted.
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body.encode())

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.partition("?")[0] != "/v1/messages":
            return self.respond(404, "application/json", "{}")
        answer = self.server.answer(request)
        if answer.gate:
            answer.gate.wait()
        if answer.status != 200:
            cause = {"type": "invalid_request_error", "message": answer.text}
            failure = json.dumps({"type": "error", "error": cause})
            return self.respond(answer.status, "application/json", failure)
        events = answer.events(request["model"])
        stream = "".join(
            f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events
        )
        self.respond(200, "text/event-stream", stream)
