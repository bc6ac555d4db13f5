"""A loopback server that stands in for a webhook, Slack, PagerDuty or Alertmanager."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Listener:
    """Keeps what it accepts in `received`, as (path, body). `answer(body)` gives each status."""

    def __init__(self):
        self.received, self.attempts, self.answer = [], 0, lambda body: 200
        listener = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                status = listener.answer(body)
                listener.attempts += 1
                if status < 300:
                    listener.received.append((self.path, body))
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    @property
    def bodies(self):
        return [body for _, body in self.received]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
