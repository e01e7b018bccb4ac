"""Serve a folder on loopback with range requests and a fixed delay for each: serve.py DIR MILLISECONDS."""

import asyncio
import socket
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def slow_server(root, milliseconds):
    """Yield the URL of a server in its own process. `/traffic` gives the requests and bytes since it was last asked."""
    with subprocess.Popen(
        [sys.executable, __file__, root, str(milliseconds)], stdout=subprocess.PIPE, text=True
    ) as run:
        try:
            yield run.stdout.readline().strip()
        finally:
            run.kill()


if __name__ == "__main__":
    from aiohttp import web

    traffic = {"requests": 0, "bytes": 0}

    @web.middleware
    async def slow(request, handler):
        if request.path == "/traffic":
            answer = web.json_response(traffic)
            traffic.update(requests=0, bytes=0)
            return answer
        await asyncio.sleep(float(sys.argv[2]) / 1000)
        return await handler(request)

    async def count(request, response):
        if request.path != "/traffic":
            traffic["requests"] += 1
            traffic["bytes"] += (response.content_length or 0) * (request.method == "GET")

    app = web.Application(middlewares=[slow])
    app.on_response_prepare.append(count)
    app.router.add_static("/", sys.argv[1])
    listener = socket.create_server(("127.0.0.1", 0), backlog=512)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None)
