"""A server on the official Python SDK. Usage: on_sdk.py stdio|http|oauth"""

import sys
import time
from secrets import token_urlsafe

from common import add, fail, serve
from mcp.server.auth import provider, settings
from mcp.server.fastmcp import FastMCP
from mcp.shared.auth import OAuthToken


class Issuer:
    """Storage for the SDK's own OAuth endpoints. Each access token is due for refresh within a second."""

    def __init__(self) -> None:
        self.known: dict[str, object] = {}

    def find(self, kind: type, name: str):
        found = self.known.get(name)
        return found if isinstance(found, kind) else None

    async def register_client(self, client):
        self.known[client.client_id] = client

    async def get_client(self, client_id):
        return self.known.get(client_id)

    async def authorize(self, client, params):
        asked = params.model_dump(exclude={"state", "scopes"})
        code = provider.AuthorizationCode(code=token_urlsafe(), client_id=client.client_id, scopes=[], expires_at=time.time() + 600, **asked)
        self.known[code.code] = code
        return provider.construct_redirect_uri(str(code.redirect_uri), state=params.state, code=code.code)

    def redeem(self, client, spent: str) -> OAuthToken:
        del self.known[spent]
        access, refresh = (kind(token=token_urlsafe(), client_id=client.client_id, scopes=[]) for kind in (provider.AccessToken, provider.RefreshToken))
        self.known |= {access.token: access, refresh.token: refresh}
        return OAuthToken(access_token=access.token, refresh_token=refresh.token, expires_in=1)

    async def exchange_authorization_code(self, client, code):
        return self.redeem(client, code.code)

    async def exchange_refresh_token(self, client, refresh, scopes):
        return self.redeem(client, refresh.token)

    async def load_authorization_code(self, client, code):
        return self.find(provider.AuthorizationCode, code)

    async def load_refresh_token(self, client, token):
        return self.find(provider.RefreshToken, token)

    async def load_access_token(self, token):
        return self.find(provider.AccessToken, token)

    async def revoke_token(self, token):
        self.known.pop(token.token, None)


def server(origin: str = "") -> FastMCP:
    protection = {}
    if sys.argv[1] == "oauth":
        protection["auth_server_provider"] = Issuer()
        protection["auth"] = settings.AuthSettings(
            issuer_url=origin,
            resource_server_url=origin + "/mcp",
            client_registration_options=settings.ClientRegistrationOptions(enabled=True),
            revocation_options=settings.RevocationOptions(enabled=True),
        )
    made = FastMCP("on-sdk", log_level="WARNING", **protection)
    made.add_tool(add)
    made.add_tool(fail)
    return made


if sys.argv[1] == "stdio":
    server().run()
else:
    serve(lambda origin: server(origin).streamable_http_app())
