"""ClickHouse's HTTP interface in front of the embedded engine, so that several processes can share one store.

The engine, and the client that talks to it, are real; only this thin front is ours.
"""

import argparse
import base64
import email
import queue
import re
import ssl
import subprocess
import sys
import tempfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from tests.support.waiting import free_port, listening, until

_ROOT = Path(__file__).parents[2]


class ClickHouse:
    """A server process at `url`. It can be killed and started again on the same data."""

    def __init__(self, folder, password="", certificate=None):
        """`certificate` is a PEM file with a key and its certificate; it turns TLS on."""
        self.port = free_port()
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}"
        self._args = [
            folder,
            self.port,
            "--password",
            password,
            *(["--certificate", certificate] if certificate else []),
        ]

    def start(self):
        self.process = subprocess.Popen([sys.executable, "-m", __name__, *map(str, self._args)], cwd=_ROOT)
        until(lambda: listening(self.port), "ClickHouse to listen")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


class _Front(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        params, body = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True)), self._body()
        if self.headers.get_content_type() == "multipart/form-data":  # how the client sends long parameters
            form = email.message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode() + body)
            for field in form.get_payload():
                params[field.get_param("name", header="Content-Disposition")] = field.get_payload(decode=True).decode()
        password = base64.b64decode(self.headers.get("Authorization", "Basic ")[6:]).partition(b":")[2]
        if password.decode() != self.server.password:
            return self._fail(516, "Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)")
        try:
            handle = self.server.handles.get_nowait()
        except queue.Empty:
            handle = self.server.connect()
        try:
            self._reply(200, self._run(handle, params, body))
        except RuntimeError as error:
            code = re.search(r"Code: (\d+)", str(error))
            self._fail(code[1] if code else 0, str(error))
        finally:
            self.server.handles.put(handle)

    do_GET = do_POST

    def _run(self, handle, params, body):
        handle.query(f"USE {params.get('database') or 'default'}")
        sql = params.get("query") or body.decode()
        if insert := re.fullmatch(r"(INSERT INTO .*) FORMAT (Arrow|Native)\s*", sql, re.DOTALL):
            with tempfile.NamedTemporaryFile() as file:
                file.write(body)
                file.flush()
                given = "".join(f", {name} = '{value}'" for name, value in params.items() if name.startswith("insert_"))
                settings = f"SETTINGS max_partitions_per_insert_block = 0{given}"
                handle.query(f"{insert[1]} FROM INFILE '{file.name}' {settings} FORMAT {insert[2]}")
            return b""
        format_ = re.search(r"\sFORMAT (\w+)\s*$", sql)
        values = {name[6:]: value for name, value in params.items() if name.startswith("param_")}
        return handle.query(sql, format_[1] if format_ else "TabSeparated", params=values).bytes()

    def _body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:size])
        self.rfile.readline()
        return b"".join(chunks)

    def _fail(self, code, message):
        self._reply(500, message.encode(), {"X-ClickHouse-Exception-Code": code})

    def _reply(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # clients are killed on purpose
            super().handle_error(request, client_address)


def _serve():
    import chdb

    import dueprocess_storage

    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    parser.add_argument("port", type=int)
    parser.add_argument("--password")
    parser.add_argument("--certificate")
    args = parser.parse_args()
    config = Path(dueprocess_storage.__file__).with_name("embedded.xml")

    def connect():
        return chdb.connect(f"{args.folder}?config-file={config}")

    first = connect()
    server = _Server(("127.0.0.1", args.port), _Front)
    server.connect, server.handles, server.password = connect, queue.LifoQueue(), args.password
    server.handles.put(first)
    if args.certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(args.certificate)
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    server.serve_forever()


if __name__ == "__main__":
    _serve()
