// The servers behind the console's checks, and the agent that calls them. It stops only processes that it started.

import assert from "node:assert/strict";
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const children: ChildProcess[] = [];
process.on("exit", () => children.forEach((child) => child.kill("SIGKILL")));

export interface Program {
  child: ChildProcess;
  output: () => string;
}

export function start(path: string, args: string[], errors: "inherit" | "ignore" = "inherit"): Program {
  const child = spawn(path, args, { stdio: ["ignore", "pipe", errors], env: { RUST_LOG: "error", ...process.env } });
  let output = "";
  child.stdout.on("data", (chunk: Buffer) => (output += chunk.toString()));
  children.push(child);
  return { child, output: () => output };
}

export async function until<T>(what: string, look: () => Promise<T | undefined | null | false>): Promise<T> {
  const deadline = Date.now() + 60_000;
  while (Date.now() < deadline) {
    const found = await look();
    if (found) {
      return found;
    }
    await sleep(50);
  }
  assert.fail(`gave up waiting for ${what}`);
}

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

// Each name is its own token. `ada` calls, and `dov` is in no group.
const GROUPS = { ada: "finance", bea: "finance", cal: "finance", dov: "", ops: "operator" };
export type Name = keyof typeof GROUPS;
export const NAMES = Object.keys(GROUPS) as Name[];

export function signedIn(name: Name): Record<string, string> {
  return { authorization: `Bearer ${name}` };
}

export interface Item {
  id: string;
  state: string;
  approved_by?: string[];
  arguments?: { id: string };
  reviews?: Item[];
}

// Answers a confirmation.
type Chooser = () => Promise<"yes" | "remember">;

// One replica of the testbed, over the SQLite file in its folder.
export class Replica {
  readonly site: string;
  readonly program: Program;

  private constructor(site: string, program: Program) {
    this.site = site;
    this.program = program;
  }

  static async start(testbed: string, folder: string, flags: string[]): Promise<Replica> {
    const address = `127.0.0.1:${await freePort()}`;
    const people = NAMES.flatMap((name) => [
      `--token=${name}=${name}`,
      ...(GROUPS[name] ? [`--role=${name}=${GROUPS[name]}`] : []),
    ]);
    const shared = [`--store=sqlite://${folder}/store.db`, `--dir=${folder}`, "--wait-ms=100"];
    const replica = new Replica(
      `http://${address}`,
      start(testbed, [`--listen=${address}`, ...shared, ...people, ...flags]),
    );
    await until("the testbed to listen", () => fetch(replica.url("")).catch(() => undefined));
    return replica;
  }

  url(path: string): string {
    return `${this.site}/console/${path}`;
  }

  async get<T = Item>(name: Name, path: string): Promise<T> {
    const response = await fetch(this.url(`api/${path}`), { headers: signedIn(name) });
    assert.equal(response.status, 200, path);
    return (await response.json()) as T;
  }

  async approve(name: Name, id: string): Promise<void> {
    const response = await fetch(this.url(`api/reviews/${id}/approve`), { method: "POST", headers: signedIn(name) });
    assert.equal(response.status, 200);
  }

  // Waits for the open review of a payout, and gives its id.
  async review(payee: string): Promise<string> {
    const find = async () =>
      (await this.get<{ reviews: Item[] }>("bea", "reviews")).reviews.find((review) => review.arguments?.id === payee);
    return (await until(`the review for ${payee}`, find)).id;
  }

  // Waits for a call that matches the query, and gives its id.
  async findCall(query: string): Promise<string> {
    return (await until(query, async () => (await this.get<{ calls: Item[] }>("ops", `calls?${query}`)).calls[0])).id;
  }

  // Calls a tool as `ada`, with the official client, and gives its text and its task's id.
  async call(
    tool: string,
    args: Record<string, unknown>,
    choose: Chooser = async () => "yes",
  ): Promise<{ text: string; task: unknown }> {
    const options = { capabilities: { elicitation: {} }, versionNegotiation: { mode: "auto" as const } };
    const client = new Client({ name: "interop", version: "1" }, options);
    client.setRequestHandler("elicitation/create", async () => ({
      action: "accept",
      content: { confirm: await choose() },
    }));
    await client.connect(
      new StreamableHTTPClientTransport(new URL(`${this.site}/mcp`), { requestInit: { headers: signedIn("ada") } }),
    );
    try {
      const { content, _meta: meta } = await client.callTool({ name: tool, arguments: args });
      return {
        text: content.map((part) => (part.type === "text" ? part.text : "")).join("\n"),
        task: meta?.["mrtr/task"],
      };
    } finally {
      await client.close();
    }
  }

  async result(task: unknown): Promise<string> {
    return until("the task's result", async () => {
      const reply = await this.call("wait_for_task", { task_id: task });
      return reply.task === undefined && reply.text;
    });
  }
}
