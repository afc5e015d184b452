"""A server on FastMCP. Usage: on_fastmcp.py stdio|http|oauth|proxy UPSTREAM"""

import sys

from common import add, fail, serve
from fastmcp import FastMCP
from fastmcp.server import auth
from fastmcp.server.auth.providers import in_memory, jwt
from mcp.server.auth.settings import ClientRegistrationOptions


def protection(origin: str) -> auth.AuthProvider | None:
    match sys.argv[1:]:
        case ["oauth"]:
            return in_memory.InMemoryOAuthProvider(base_url=origin, client_registration_options=ClientRegistrationOptions(enabled=True))
        case ["proxy", upstream]:  # What its providers for GitHub, Google and Azure are built on.
            return auth.OAuthProxy(
                base_url=origin,
                upstream_client_id="proxy",
                upstream_client_secret="the secret of the proxy",
                upstream_authorization_endpoint=upstream + "/authorize",
                upstream_token_endpoint=upstream + "/token",
                token_verifier=jwt.StaticTokenVerifier({"token-of-ann": {"client_id": "proxy"}}),
                require_authorization_consent=False,
            )
    return None


def server(origin: str = "") -> FastMCP:
    return FastMCP("on-fastmcp", tools=[add, fail], auth=protection(origin))


if sys.argv[1] == "stdio":
    server().run(show_banner=False)
else:
    serve(lambda origin: server(origin).http_app())
