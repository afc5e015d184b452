"""Drives a proxy with the Python SDK's client, and prints what it saw.

proxy_client.py (URL | COMMAND...)
"""

import asyncio
import json
import sys

from mcp import ClientSession, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client

seen = {"questions": [], "progress": 0}


async def elicit(_context, params):
    seen["questions"].append(params.message.split("\n")[0])
    return types.ElicitResult(action="accept", content={"name": "Ann"} if "name" in params.requestedSchema["properties"] else {})


async def sample(_context, _params):
    return types.CreateMessageResult(role="assistant", model="m", content=types.TextContent(type="text", text="sampled"))


async def list_roots(_context):
    return types.ListRootsResult(roots=[types.Root(uri="file:///work")])


async def count_progress(*_):
    seen["progress"] += 1


async def main(target: str, *args: str) -> None:
    transport = streamable_http_client(target) if target.startswith("http:") else stdio_client(StdioServerParameters(command=target, args=list(args)))
    async with transport as streams, ClientSession(*streams[:2], elicitation_callback=elicit, sampling_callback=sample, list_roots_callback=list_roots) as session:

        async def call(name: str, **arguments: object) -> str:
            result = await session.call_tool(name, arguments, progress_callback=count_progress)
            return "\n".join(block.text for block in result.content)

        await session.initialize()
        seen["oldAsked"] = await call("old__trigger-elicitation-request")
        seen["oldSampled"] = await call("old__trigger-sampling-request", prompt="p")
        seen["newAsked"] = await call("new__test_input_required_result_multiple_inputs")
        await call("old__trigger-long-running-operation", duration=0.3, steps=3)
        seen["tools"] = [tool.name for tool in (await session.list_tools()).tools]
        seen["prompts"] = [prompt.name for prompt in (await session.list_prompts()).prompts]
        seen["resources"] = [str(resource.uri) for resource in (await session.list_resources()).resources]
        seen["prompt"] = (await session.get_prompt("old__simple-prompt")).messages[0].content.text
        seen["resource"] = (await session.read_resource("test://static-text")).contents[0].text
    print(json.dumps(seen))


asyncio.run(main(*sys.argv[1:]))
