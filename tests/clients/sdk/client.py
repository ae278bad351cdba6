"""Uses `pairtask mcp` through the official Python SDK, and prints what it got."""

import asyncio
import json
import os

from mcp import Client, StdioServerParameters


async def main():
    server = StdioServerParameters(
        command=os.environ["PAIRTASK"], args=["mcp", "--agent", "sdk"]
    )
    async with Client(server) as client:

        async def send(to):
            result = await client.call_tool("send", {"to": to, "text": "hello"})
            return result.structured_content

        tools = [tool.name for tool in (await client.list_tools()).tools]
        sent, refused = await send("operator"), await send("nobody")
        print(json.dumps({"tools": tools, "sent": sent, "refused": refused}))


asyncio.run(main())
