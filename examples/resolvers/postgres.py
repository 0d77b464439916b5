"""A resolver for `mrtr proxy` that judges one SQL statement for Postgres. It needs pglast and psycopg.

A plain read is allowed. A write is left to the rule's action, with the number of its rows. Reviewers get a large
write, and whatever is not understood. The statement is never run: its rows are counted by a SELECT, in a transaction
that can only read.
"""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import psycopg
from pglast import ast, parse_sql
from pglast.enums import SubLinkType
from pglast.parser import ParseError
from pglast.stream import IndentedStream, RawStream

Write = ast.InsertStmt | ast.UpdateStmt | ast.DeleteStmt
VERBS = {ast.InsertStmt: "Insert {} into", ast.UpdateStmt: "Update {} in", ast.DeleteStmt: "Delete {} from"}

# Postgres calls these volatile, and they change nothing.
HARMLESS = [
    *("clock_timestamp", "gen_random_uuid", "random", "timeofday", "uuidv4", "uuidv7"),
    *("pg_database_size", "pg_indexes_size", "pg_relation_size", "pg_table_size", "pg_total_relation_size"),
]

# A function is trusted if it is compiled and not volatile. One in SQL or PL/pgSQL can do anything, whatever it claims.
UNTRUSTED = """
    (p.provolatile = 'v' AND NOT (p.pronamespace = 'pg_catalog'::regnamespace AND p.proname = ANY(%(harmless)s)))
    OR (p.pronamespace <> 'pg_catalog'::regnamespace AND l.lanname NOT IN ('c', 'internal'))
"""

# `t.f` calls f(t) if the table has no such column.
CALLS = f"""
    SELECT p.proname FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
    WHERE ({UNTRUSTED}) AND (
        p.proname = ANY(%(functions)s)
        OR (p.proname = ANY(%(columns)s) AND p.pronargs - p.pronargdefaults <= 1 AND EXISTS (
            SELECT FROM pg_type t WHERE t.oid = p.proargtypes[0] AND t.typtype IN ('c', 'p')))
        OR p.oid IN (SELECT oprcode FROM pg_operator WHERE oprname = ANY(%(operators)s)))
"""

RELATION = """
    SELECT c.oid, c.relkind::text, CASE WHEN c.relkind = 'v' AND c.relnamespace NOT IN (
        'pg_catalog'::regnamespace, 'information_schema'::regnamespace) THEN pg_get_viewdef(c.oid) END
    FROM pg_class c WHERE c.oid = to_regclass(concat_ws('.', quote_ident(%s), quote_ident(%s)))
"""

# What a write to a table, or to its partitions, sets off. The bits are those of pg_trigger.tgtype.
CONSEQUENCES = """
    WITH RECURSIVE family(id) AS (
        SELECT %(table)s::oid UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = id)
    SELECT 'the trigger ' || tgname FROM pg_trigger JOIN family ON tgrelid = id
    WHERE NOT tgisinternal AND tgenabled <> 'D' AND tgtype & %(bits)s <> 0
    UNION SELECT 'the rule ' || rulename FROM pg_rewrite JOIN family ON ev_class = id
    UNION SELECT 'changes in ' || conrelid::regclass FROM pg_constraint JOIN family ON confrelid = id
    WHERE (%(bits)s & 8 <> 0 AND confdeltype NOT IN ('a', 'r')) OR (%(bits)s & 16 <> 0 AND confupdtype NOT IN ('a', 'r'))
    ORDER BY 1
"""


class NeedsReview(Exception):
    """Why reviewers must decide."""


def walk(node: object) -> Iterator[ast.Node]:
    waiting = [node]
    while waiting:
        match waiting.pop():
            case tuple() as nodes:
                waiting.extend(nodes)
            case ast.Node() as found:
                yield found
                waiting.extend(getattr(found, member) for member in found)


def last_name(parts: tuple[object, ...] | None) -> list[str]:
    return [part.sval for part in (parts or ())[-1:] if isinstance(part, ast.String) and part.sval]


@dataclass
class Database:
    connection: psycopg.Connection[tuple[Any, ...]]
    views_seen: set[int] = field(default_factory=set)

    def relation(self, named: ast.RangeVar) -> tuple[Any, ...] | None:
        return self.connection.execute(RELATION, (named.schemaname, named.relname)).fetchone()

    def check_that_it_only_reads(self, statement: ast.Node, apart_from: ast.Node | None = None) -> None:
        names: dict[str, list[str]] = {"functions": [], "columns": [], "operators": [], "harmless": HARMLESS}
        for node in walk(statement):
            match node:
                case ast.IntoClause():
                    raise NeedsReview("It creates a table.")
                case ast.LockingClause():
                    raise NeedsReview("It locks rows.")
                case ast.InsertStmt() | ast.UpdateStmt() | ast.DeleteStmt() | ast.MergeStmt() if node is not apart_from:
                    raise NeedsReview("It has a write inside it.")
                case ast.FuncCall():
                    names["functions"] += last_name(node.funcname)
                case ast.A_Indirection():
                    names["functions"] += [name for part in node.indirection or () for name in last_name((part,))]
                case ast.ColumnRef() if len(node.fields or ()) > 1:
                    names["columns"] += last_name(node.fields)
                case ast.A_Expr():
                    names["operators"] += last_name(node.name)
                case ast.SubLink():
                    names["operators"] += last_name(node.operName)
                case ast.RangeVar() if (found := self.relation(node)) and found[2] and found[0] not in self.views_seen:
                    self.views_seen.add(found[0])
                    self.check_that_it_only_reads(parse_sql(found[2])[0])
        if called := self.connection.execute(CALLS, names).fetchone():
            raise NeedsReview(f"It calls {called[0]}, which may have effects.")

    def consequences(self, write: Write) -> list[str]:
        found = write.relation and self.relation(write.relation)
        if not found or found[1] not in ("r", "p"):
            raise NeedsReview("It does not write to a plain table.")
        may_update = isinstance(write, ast.UpdateStmt) or getattr(write, "onConflictClause", None)
        bits = {ast.InsertStmt: 4, ast.DeleteStmt: 8}.get(type(write), 0) | (16 if may_update else 0)
        return [row[0] for row in self.connection.execute(CONSEQUENCES, {"table": found[0], "bits": bits})]

    def count(self, write: Write) -> int:
        counting: Any = parse_sql("SELECT count(*) FROM (SELECT) AS written")[0].stmt
        rows: Any = counting.fromClause[0].subquery
        if isinstance(write, ast.InsertStmt):
            source: Any = write.selectStmt
            if source is None or (source.valuesLists and not source.limitCount and not source.limitOffset):
                return len(source.valuesLists) if source else 1
            counting.withClause, counting.fromClause[0].subquery = write.withClause, source
        else:
            # A row that the other tables match several times is still written once.
            others = write.fromClause if isinstance(write, ast.UpdateStmt) else write.usingClause
            matches: Any = parse_sql("SELECT")[0].stmt
            matches.fromClause, matches.whereClause = others, write.whereClause
            exists = ast.SubLink(subLinkType=SubLinkType.EXISTS_SUBLINK, subselect=matches)
            rows.withClause, rows.fromClause = write.withClause, (write.relation,)
            rows.whereClause = exists if others else write.whereClause
            # A name in WITH hides a table from SELECT, and not from a write.
            if write.relation and write.relation.schemaname is None:
                write.relation.schemaname = self.schema_of(write.relation)
        return int(self.connection.execute(RawStream()(counting).encode()).fetchall()[0][0])

    def schema_of(self, table: ast.RangeVar) -> str:
        query = "SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = %s"
        return str(self.connection.execute(query, (self.relation(table) or (0,))[:1]).fetchall()[0][0])


def parse(sql: object) -> ast.Node:
    if not isinstance(sql, str) or "\0" in sql:
        raise NeedsReview("It has no statement that can be read.")
    try:
        statements = parse_sql(sql)
    except ParseError as error:
        raise NeedsReview(f"It cannot be parsed: {error.args[0]}.") from error
    if len(statements) != 1 or statements[0].stmt is None:
        raise NeedsReview(f"It has {len(statements)} statements.")
    return statements[0].stmt


def judge_write(write: Write, database: Database, limit: int) -> tuple[str, bool]:
    """The question, and whether it is for reviewers."""
    database.check_that_it_only_reads(write, apart_from=write)
    consequences, table = database.consequences(write), write.relation and write.relation.relname
    rows = database.count(write)
    has_no_where = not isinstance(write, ast.InsertStmt) and write.whereClause is None
    sentences = [f"{VERBS[type(write)].format(f'{rows:,} row' + 's' * (rows != 1))} {table}?"]
    sentences += ["It has no WHERE."] * has_no_where
    sentences += [f"It also sets off {', '.join(consequences)}."] * bool(consequences)
    return " ".join(sentences), rows > limit or len(sentences) > 1


def judge(sql: object, database: Database, limit: int) -> dict[str, Any]:
    try:
        statement = parse(sql)
        # Even without ANALYZE, planning can call a function.
        match statement.query if isinstance(statement, ast.ExplainStmt) else statement:
            case ast.SelectStmt() | ast.VariableShowStmt():
                database.check_that_it_only_reads(statement)
                return {"action": "allow"}
            case ast.InsertStmt() | ast.UpdateStmt() | ast.DeleteStmt() as write if write is statement:
                preview = f"-- As Postgres reads it:\n{IndentedStream()(write)}"
                message, is_for_reviewers = judge_write(write, database, limit)
                return {"message": message, "preview": preview} | ({"action": "review"} if is_for_reviewers else {})
        raise NeedsReview("It is not a SELECT, an INSERT, an UPDATE or a DELETE.")
    except NeedsReview as why:
        return {"action": "review", "message": str(why)}
    except psycopg.errors.QueryCanceled:
        return {"action": "review", "message": "Its rows could not be counted in time."}
    except (psycopg.ProgrammingError, psycopg.DataError, psycopg.InternalError, psycopg.NotSupportedError) as error:
        # The error's own words could quote a row.
        return {"action": "review", "message": f"Its rows could not be counted: {type(error).__name__}."}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="DATABASE_URL, or else PG…, names the database.")
    parser.add_argument("--argument", default="sql", help="the tool's argument that has the statement (sql)")
    parser.add_argument("--limit", type=int, default=100, help="the most rows that need no review (100)")
    parser.add_argument("--seconds", type=float, default=5, help="how long a count may take (5)")
    options = parser.parse_args()
    arguments = json.load(sys.stdin.buffer)["arguments"]
    # A server that ignores case could take another argument for the statement.
    is_ambiguous = sum(name.casefold() == options.argument.casefold() for name in arguments) > 1
    with psycopg.connect(os.environ.get("DATABASE_URL", ""), connect_timeout=5) as connection:
        connection.read_only = True
        connection.execute("SELECT set_config('statement_timeout', %s, true)", [f"{options.seconds * 1000:.0f}"])
        sql = None if is_ambiguous else arguments.get(options.argument)
        print(json.dumps(judge(sql, Database(connection), options.limit)))
        connection.rollback()


if __name__ == "__main__":
    main()
