"""A server on stdio that asks in the legacy way: in mid-call, with `ctx.elicit`."""

from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel

server = MCPServer("asking", log_level="WARNING")


class Person(BaseModel):
    name: str


@server.tool()
async def greet(ctx: Context[Any, Any]) -> str:
    answers = [await ctx.elicit(question, Person) for question in ["Who is there?", "Who else?"]]
    return "Hello, " + " and ".join(answer.data.name for answer in answers if answer.action == "accept")


if __name__ == "__main__":
    server.run()
