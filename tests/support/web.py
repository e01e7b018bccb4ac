"""A loopback web server that serves a folder by ranges, logs what it sends, and fails on request."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        self.route, self.query = unquote(url.path), {key: values[0] for key, values in parse_qs(url.query).items()}
        self.body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        with suppress(ConnectionError):
            if not self.server.intercept(self):
                self.send_file()

    do_HEAD = do_POST = do_GET

    def send_file(self, *, cut=False, ranges=True):
        path = Path(self.server.root, self.route.lstrip("/"))
        if not path.is_file():
            return self.reply(404)
        content, status, headers = path.read_bytes(), 200, {}
        if ranges and (asked := self.headers.get("Range")):
            start, end = asked.removeprefix("bytes=").split("-")
            start, end = int(start), min(int(end or len(content)) + 1, len(content))
            if start >= len(content):
                return self.reply(416)
            content, status, headers = (
                content[start:end],
                206,
                {"Content-Range": f"bytes {start}-{end - 1}/{len(content)}"},
            )
        return self.reply(status, content, headers, cut=cut)

    def reply(self, status, content=b"", headers=(), *, cut=False):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.server.log.append((self.route, status, len(content) * (self.command != "HEAD")))
        self.send_response(status)
        for name, value in {**dict(headers), "Content-Length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content[: len(content) // 2] if cut else content)
        self.close_connection = cut
        return True

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        pass


@contextmanager
def serve(root, intercept=lambda request: False):
    """Yield a server with `url` and a `log` of (path, status, bytes). `intercept` returns true if it has replied."""
    server = Server(("127.0.0.1", 0), Handler)
    server.root, server.intercept, server.log = root, intercept, []
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
