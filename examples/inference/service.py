"""Stands in for a model's service: service.py HOST PORT

A POST gets a label, or now and then an error. A GET tells the most calls that were ever under way at once.
"""

import itertools
import sys
import threading
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

numbers = itertools.count()
lock = threading.Lock()
under_way = 0
most_at_once = 0


class Service(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        global under_way, most_at_once
        with lock:
            under_way += 1
            most_at_once = max(most_at_once, under_way)
        text = self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(0.002)
        with lock:
            under_way -= 1
        if next(numbers) % 500 == 0:
            self.send_error(HTTPStatus.SERVICE_UNAVAILABLE)
        else:
            self.reply("positive" if text.count(b"good") > text.count(b"bad") else "negative")

    def do_GET(self) -> None:
        self.reply(f"{most_at_once}\n")

    def reply(self, text: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, format: str, *args: object) -> None:
        """A line for each call would bury the job's own output."""


server = ThreadingHTTPServer((sys.argv[1], int(sys.argv[2])), Service)
print(f"Serving on port {server.server_port}", flush=True)
server.serve_forever()
