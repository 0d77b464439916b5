"""Usage: MRTR FOLDER PORT. Runs the recipe for SQL, with DBHub and the database at DATABASE_URL."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx2
import psycopg
from mcp import Client
from mcp.client import ClientRequestContext
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitRequestParams, ElicitResult

HERE = Path(__file__).parent.absolute()
MRTR, FOLDER, PORT = sys.argv[1:]
SITE = f"http://127.0.0.1:{PORT}"
RECIPE = (HERE.parent / "docs/proxy/recipes.md").read_text().split("## Guard a SQL database")[1]
SETTINGS = RECIPE.split("```toml\n")[1].split("```")[0].replace(":8000", f":{PORT}")
SHORT_WAIT: Any = {"mrtr/waitMs": 500}
VARIABLES = {"ADA_TOKEN": "ada", "BEA_CONSOLE_TOKEN": "bea", "CAL_CONSOLE_TOKEN": "cal", "npm_config_offline": "true"}


def console(token: str, path: str, data: bytes | None = None) -> dict[str, Any]:
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    with urllib.request.urlopen(urllib.request.Request(f"{SITE}/console/api/{path}", data, headers)) as response:
        return dict(json.load(response))


def until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)


def review_of(words: str) -> str:
    def found() -> list[str]:
        return [review["id"] for review in console("bea", "reviews")["reviews"] if words in review["message"]]

    until(found)
    return found()[0]


def listens() -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(PORT))) == 0


async def use(database: psycopg.Connection[tuple[Any, ...]]) -> None:
    asked: list[str] = []

    async def approve(context: ClientRequestContext, params: ElicitRequestParams) -> ElicitResult:
        asked.append(params.message)
        return ElicitResult(action="accept", content={"confirm": "yes"})

    def state() -> tuple[Any, ...]:
        return database.execute("SELECT count(*), to_regclass('backup') FROM orders").fetchall()[0]

    signed_in = httpx2.AsyncClient(headers={"Authorization": "Bearer ada"}, timeout=60)
    transport = streamable_http_client(f"{SITE}/mcp", http_client=signed_in)
    async with signed_in, Client(transport, elicitation_callback=approve) as client:

        async def run(sql: str) -> str:
            return str((await client.call_tool("execute_sql", {"sql": sql}, meta=SHORT_WAIT)).content)

        assert "4210" in await run("with every as (select * from orders) select count(*) from every") and not asked
        print("ok   a `with … select` runs unasked")
        await run("delete from orders where id = 1")
        assert asked[0] in (HERE.parent / "README.md").read_text(), asked
        assert "Delete 1 row from orders?" in asked.pop() and state() == (4209, None)
        print("ok   a small write is counted, and confirmed by its caller")
        assert "wait_for_task" in await run("select * into backup from orders")
        console("bea", f"reviews/{review_of('It creates a table.')}/reject", b"{}")
        assert "wait_for_task" in await run("delete from orders -- where id=1")
        first = review_of("Delete 4,209 rows from orders? It has no WHERE.")
        assert not asked and state() == (4209, None)
        print("ok   `select … into`, and a delete whose WHERE is a comment, go to reviewers")

    console("bea", f"reviews/{first}/approve", b"{}")
    database.execute("INSERT INTO orders VALUES (0), (1)")
    console("cal", f"reviews/{first}/approve", b"{}")
    second = review_of("Delete 4,211 rows")
    assert state() == (4211, None)
    for reviewer in "bea", "cal":
        console(reviewer, f"reviews/{second}/approve", b"{}")
    until(lambda: state() == (0, None))
    print("ok   a count that changes before the last vote is reviewed again")


def main() -> None:
    Path(FOLDER, "postgres.toml").write_text(SETTINGS)
    Path(FOLDER, "postgres.py").symlink_to(HERE.parent / "examples/resolvers/postgres.py")
    Path(FOLDER, "node_modules").symlink_to(HERE / "postgres/node_modules")
    os.environ.update(VARIABLES)
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as database:
        database.execute("CREATE TABLE orders AS SELECT generate_series(1, 4210) AS id")
        with Path(FOLDER, "postgres.out").open("w") as log:
            proxy = subprocess.Popen([MRTR, "proxy", "--config", f"{FOLDER}/postgres.toml"], stderr=log)
        try:
            until(lambda: proxy.poll() is not None or listens())
            asyncio.run(use(database))
        except BaseException:
            print(Path(FOLDER, "postgres.out").read_text())
            raise
        finally:
            proxy.terminate()
            proxy.wait()


if __name__ == "__main__":
    main()
