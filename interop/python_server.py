"""`delete_records` on the official Python SDK, for the benchmark and for `mrtr check`."""

import argparse
from pathlib import Path
from typing import Annotated, Literal

from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from pydantic import BaseModel


class Approval(BaseModel):
    confirm: Literal["no", "yes"]


async def approval(id: str) -> Elicit[Approval]:
    return Elicit(f"Delete 10 rows from {id}?", Approval)


def make_server(log: Path | None) -> MCPServer:
    server = MCPServer("python", log_level="WARNING")

    @server.tool()
    async def delete_records(id: str, answer: Annotated[Approval, Resolve(approval)]) -> str:
        if answer.confirm != "yes":
            return "kept"
        if log:
            with log.open("a") as file:
                file.write(f"deleted {id}\n")
        return "deleted 10"

    return server


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, help="serve HTTP on this loopback port, and not stdio")
    parser.add_argument("--log", type=Path, help="append a line here for each deletion")
    parser.add_argument("--sse", action="store_true", help="reply with streams, which legacy questions need")
    options = parser.parse_args()
    server = make_server(options.log)
    if options.port:
        server.run("streamable-http", port=options.port, json_response=not options.sse)
    else:
        server.run()


if __name__ == "__main__":
    main()
