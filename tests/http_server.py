"""A real HTTP server on loopback, which counts its requests and can be told to fail."""

import http.server
import itertools
import re
import threading
from contextlib import contextmanager
from urllib.parse import parse_qs, unquote, urlsplit

SIGNATURE = "?X-Sig=TOKEN%2Fa%3D%7e&when=12:00+1::2"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        self.server.asked.append((self.path, self.headers))
        fault = next(self.server.faults)
        if isinstance(fault, threading.Barrier):
            fault.wait(20)
        if fault == "stall":
            self.server.is_stalling.set()
            self.server.has_given_up = not self.server.is_closing.wait(60)
        if fault in ("drop", "stall"):
            return None
        if isinstance(fault, int):
            return self.send_error(fault)
        if self.path == "/moved":
            self.send_response(302)
            self.send_header("Location", "/a%20b%20%C3%A9%25.mp4" + SIGNATURE)
            return self.end_headers()
        address = urlsplit(self.path)
        path = self.server.folder / (unquote(address.path[1:]) + "".join(parse_qs(address.query).get("id", [])))
        if not path.exists():
            return self.send_error(404)
        data = path.read_bytes()
        asked = self.server.honours_ranges and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        body = data[int(asked[1]) : int(asked[2]) + 1] if asked else data
        self.send_response(206 if asked else 200)
        if asked and self.server.states_ranges:
            self.send_header("Content-Range", f"bytes {asked[1]}-{int(asked[1]) + len(body) - 1}/{len(data)}")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.server.sent.append(len(body))
            self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    def log_message(self, *arguments):
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def serving(folder):
    with Server(("127.0.0.1", 0), Handler) as server:
        server.folder, server.sent, server.honours_ranges = folder, [], True
        server.states_ranges = True
        server.asked, server.faults, server.has_given_up = [], itertools.repeat(None), False
        server.is_stalling, server.is_closing = threading.Event(), threading.Event()
        server.handle_error = lambda *arguments: None  # a client may hang up
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.is_closing.set()
        server.shutdown()
