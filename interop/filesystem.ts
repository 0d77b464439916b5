// Usage: filesystem.ts FOLDER COMMAND…. Uses server-filesystem through that command, with the official TypeScript clients.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { Client, type ClientOptions } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as OldClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as OldTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const [folder, command, ...args] = process.argv.slice(2);
assert.ok(folder && command, "usage: filesystem.ts FOLDER COMMAND…");
const server = { command, args, stderr: "ignore" as const };
const info = { name: "interop", version: "1" };
const capabilities = { elicitation: {} };
const asked: string[] = [];

// The first question gets a no, and the second a yes.
function answer({ params }: { params: { message: string } }): { action: "accept"; content: Record<string, string> } {
  return { action: "accept", content: { confirm: asked.push(params.message) === 1 ? "no" : "yes" } };
}

interface Caller {
  listTools(): Promise<{ tools: { name: string }[] }>;
  callTool(call: { name: string; arguments: Record<string, string> }): Promise<Record<string, unknown>>;
  close(): Promise<void>;
}

async function use(name: string, client: Caller): Promise<void> {
  const path = `${folder}/${name}.txt`;
  const write = { name: "write_file", arguments: { path, content: `one\n${name}` } };
  // Once it has the list, a client checks each result against its tool's output schema.
  assert.ok((await client.listTools()).tools.some((tool) => tool.name === "read_text_file"));
  assert.equal((await client.callTool(write)).isError, true);
  assert.ok(!existsSync(path));
  assert.notEqual((await client.callTool(write)).isError, true);
  assert.equal(readFileSync(path, "utf8"), write.arguments.content);
  const read = await client.callTool({ name: "read_text_file", arguments: { path } });
  assert.deepEqual(read.structuredContent, { content: write.arguments.content });
  assert.deepEqual(
    asked.splice(0).map((message) => message.includes(path)),
    [true, true],
  );
  await client.close();
  console.log(`ok   ${name}`);
}

async function useVersion2(name: string, options: ClientOptions, expected: string): Promise<void> {
  const client = new Client(info, { capabilities, ...options });
  client.setRequestHandler("elicitation/create", answer);
  await client.connect(new StdioClientTransport(server));
  assert.equal(client.getNegotiatedProtocolVersion(), expected);
  await use(`${name}, on ${expected}`, client);
}

await useVersion2("client 2.x", { versionNegotiation: { mode: "auto" } }, "2026-07-28");
await useVersion2("client 2.x", {}, "2025-11-25");
await useVersion2("client 2.x", { supportedProtocolVersions: ["2025-06-18"] }, "2025-06-18");
const old = new OldClient(info, { capabilities });
old.setRequestHandler(ElicitRequestSchema, answer);
await old.connect(new OldTransport(server));
await use("sdk 1.x", old);
