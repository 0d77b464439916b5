"""Usage: FOLDER COMMAND…. Uses server-filesystem through that command, with the official Python client."""

import asyncio
import os
import sys
from pathlib import Path
from typing import Literal

from mcp import Client, StdioServerParameters, stdio_client
from mcp.client import ClientRequestContext
from mcp.types import ElicitRequestParams, ElicitResult


async def use(path: Path, server: StdioServerParameters, mode: Literal["auto", "legacy"], version: str) -> None:
    asked: list[str] = []

    async def refuse_then_approve(context: ClientRequestContext, params: ElicitRequestParams) -> ElicitResult:
        asked.append(params.message)
        return ElicitResult(action="accept", content={"confirm": "no" if len(asked) == 1 else "yes"})

    write = {"path": str(path), "content": mode}
    async with Client(stdio_client(server, QUIET), mode=mode, elicitation_callback=refuse_then_approve) as client:
        assert (await client.call_tool("write_file", write)).is_error and not path.exists()
        assert not (await client.call_tool("write_file", write)).is_error
        read = await client.call_tool("read_text_file", {"path": str(path)})
        assert read.structured_content == {"content": mode}, read
        assert [str(path) in message for message in asked] == [True, True], asked
        assert client.protocol_version == version, client.protocol_version
    print(f"ok   Python mcp, {mode} mode, on {version}")


async def main(folder: str, command: str, *arguments: str) -> None:
    server = StdioServerParameters(command=command, args=list(arguments))
    await use(Path(folder, "auto.txt"), server, "auto", "2026-07-28")
    await use(Path(folder, "legacy.txt"), server, "legacy", "2025-11-25")


if __name__ == "__main__":
    with open(os.devnull, "w") as QUIET:
        asyncio.run(main(*sys.argv[1:]))
