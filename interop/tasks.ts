// Runs the task `reindex` at the URL with the official client's Tasks extension, and kills the replica that runs it.
// The other arguments are the ids of the fleet's replicas, and no other process is killed.

import assert from "node:assert/strict";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { type DetailedTask, TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";

const [url = "", ...replicas] = process.argv.slice(2);
const tasks = new TasksClientExtension();
const client = new Client(
  { name: "interop", version: "1" },
  { capabilities: { elicitation: {} }, extensions: [tasks], versionNegotiation: { mode: "auto" } },
);
await client.connect(new StreamableHTTPClientTransport(new URL(url)));

const runners: string[] = [];

async function approveAndKillFirstRunner(task: DetailedTask): Promise<void> {
  for (const key of task.status === "input_required" ? Object.keys(task.inputRequests) : []) {
    await tasks.update(task.taskId, { [key]: { action: "accept", content: { confirm: "yes" } } });
  }
  const runner = /^Replica (\d+) is at part [2-5]$/.exec(task.statusMessage ?? "")?.[1];
  if (runner !== undefined && !runners.includes(runner)) {
    assert.ok(replicas.includes(runner));
    if (runners.push(runner) === 1) {
      process.kill(Number(runner), "SIGKILL");
    }
  }
}

const outcome = await tasks.callTool({ name: "reindex", arguments: { table: "orders" } });
assert.ok(outcome.kind === "task");
const signal = AbortSignal.timeout(60_000);
const ended = await tasks.waitFor(outcome.task.taskId, { onUpdate: approveAndKillFirstRunner, signal });
assert.ok(ended.status === "completed");
assert.match(JSON.stringify(ended.result), /Would have reindexed/);
assert.equal(runners.length, 2);
await client.close();
console.log("ok   client 2.x finishes a task whose replica is killed");
