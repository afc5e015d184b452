"""What the Python servers share: their tools, and a way to listen on a free port."""

import socket

import uvicorn


def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


def fail() -> str:
    """Always fails."""
    raise ValueError("out of ink")


def serve(make_app) -> None:
    """Serves make_app(origin) on loopback, after printing the MCP endpoint."""
    listener = socket.create_server(("127.0.0.1", 0))
    origin = "http://127.0.0.1:%d" % listener.getsockname()[1]
    app = make_app(origin)
    print(origin + "/mcp", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run(sockets=[listener])
