"""A chat endpoint on loopback that answers from the tickets' labels, unless a test has scripted its next replies."""

import json
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from answering import LABEL_OF

Reply = tuple[int, object, dict[str, str]]
Script = Reply | Callable[[dict[str, Any]], Reply | None]


def said(content: object, ending: str = "stop", **message: object) -> Reply:
    text = content if isinstance(content, str) or content is None else json.dumps(content)
    return 200, {"choices": [{"message": {"content": text, **message}, "finish_reason": ending}]}, {}


def question(request: dict[str, Any]) -> dict[str, Any]:
    return dict(json.loads(request["messages"][1]["content"]))


def right_answer(request: dict[str, Any]) -> Reply:
    asked = question(request)
    if "neighbours" in asked:
        labels = [LABEL_OF.get(text, "other") for text in asked.get("texts", [])]
        name = max(labels, key=labels.count) if labels else " and ".join(sorted(one["name"] for one in asked["topics"]))
        return said({"name": f"={name}", "description": f"All about\n{name}."})
    if "texts" in asked:
        return said({"same": LABEL_OF[asked["texts"][0]] == LABEL_OF[asked["texts"][1]], "sure": True})
    label = LABEL_OF.get(asked["text"], "other")
    numbers = {topic.split(":")[0]: number for number, topic in asked["topics"].items()}
    return said({"topic": numbers.get(label, "new"), "name": label, "sure": "?" not in asked["text"]})


class MockLlm(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.flags = ("--llm", "mock", "--llm-url", f"http://127.0.0.1:{self.server_port}/v1")
        self.requests: list[dict[str, Any]] = []
        # Each is used once, and then `usual` answers. One that gives None leaves it to the labels.
        self.script: list[Script] = []
        self.usual: Script = right_answer
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    server: MockLlm

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.lock:
            self.server.requests.append(request | {"path": self.path, "key": self.headers["Authorization"]})
            script = self.server.script.pop(0) if self.server.script else self.server.usual
        status, body, headers = (script(request) if callable(script) else script) or right_answer(request)
        content = json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(content))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_: object) -> None:
        pass
