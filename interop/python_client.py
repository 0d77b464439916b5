"""Confirms `delete_rows` at the URL with the official Python client, in its auto and legacy modes."""

import asyncio
import sys
from typing import Literal

from mcp import Client
from mcp.client import ClientRequestContext
from mcp.types import ElicitRequestParams, ElicitResult, TextContent


async def confirm(url: str, mode: Literal["auto", "legacy"], version: str) -> None:
    asked: list[str] = []

    async def approve(context: ClientRequestContext, params: ElicitRequestParams) -> ElicitResult:
        asked.append(params.message)
        return ElicitResult(action="accept", content={"confirm": "yes"})

    async with Client(url, mode=mode, elicitation_callback=approve) as client:
        result = await client.call_tool("delete_rows", {"table": f"python {mode}"})
        [block] = result.content
        assert isinstance(block, TextContent) and block.text.startswith("Would delete"), result
        assert len(asked) == 1 and client.protocol_version == version, (asked, client.protocol_version)
    print(f"ok   Python mcp, {mode} mode, on {version}")


async def main(url: str) -> None:
    await confirm(url, "auto", "2026-07-28")
    await confirm(url, "legacy", "2025-11-25")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
