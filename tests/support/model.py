"""A loopback server that speaks the OpenAI chat protocol, and answers as a test tells it to."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NOTHING = {"reasoning": "All is well.", "findings": [], "verdict": "none"}


def found(event, quote, reason="It was rude.", **more):
    finding = {"reason": reason, "evidence": [{"event": event, "quote": quote}], **more}
    return {"reasoning": "See the quote.", "findings": [finding], "verdict": "found"}


def finds(phrase, **more):
    """Answers like a model that is right: it reports the first event that it is shown with this phrase."""

    def answer(asked):
        event = next((each["event"] for each in asked.events if phrase in (each["text"] or "")), None)
        return NOTHING if event is None else found(event, phrase, **more)

    return answer


@dataclass
class Raw:
    """An HTTP response just as given. With no status, the connection is dropped."""

    status: int | None
    body: str = ""
    headers: dict = field(default_factory=dict)


@dataclass
class Asked:
    path: str
    headers: dict
    body: dict
    time: float

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]

    @property
    def events(self):
        lines = self.prompt.splitlines()
        return [json.loads(line) for line in lines[1 : lines.index("</transcript>")]]


class Model:
    """`answer(asked)` gives a `Raw`, or the model's words as text or a dict. Clearing `awake` holds every reply."""

    def __init__(self, answer=lambda asked: NOTHING):
        self.answer, self.asked, self.awake = answer, [], threading.Event()
        self.awake.set()
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                asked = Asked(self.path, {k.lower(): v for k, v in self.headers.items()}, body, time.monotonic())
                model.asked.append(asked)
                model.awake.wait()
                raw = _as_raw(model.answer(asked))
                with suppress(ConnectionError):  # the caller gave up
                    if raw.status:
                        self.send_response(raw.status)
                        for name, value in raw.headers.items():
                            self.send_header(name, value)
                        self.end_headers()
                        self.wfile.write(raw.body.encode())

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self.options = ["--rubric-url", self.url, "--rubric-model", "mock"]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.awake.set()
        self._server.shutdown()
        self._server.server_close()


def completion(content, finish_reason="stop"):
    choice = {"index": 0, "message": {"role": "assistant", "content": content}, "finish_reason": finish_reason}
    return Raw(200, json.dumps({"choices": [choice], "usage": {"prompt_tokens": 1000, "completion_tokens": 100}}))


def _as_raw(answer):
    return answer if isinstance(answer, Raw) else completion(answer if isinstance(answer, str) else json.dumps(answer))
