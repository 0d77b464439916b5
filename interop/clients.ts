// Confirms `delete_rows` at the URL with the official TypeScript clients.

import assert from "node:assert/strict";
import { Client, type ClientOptions, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { Client as OldClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as OldTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const url = new URL(process.argv[2] ?? "");
const info = { name: "interop", version: "1" };
const capabilities = { elicitation: {} };
let asked = 0;

function approve(): { action: "accept"; content: Record<string, string> } {
  asked += 1;
  return { action: "accept", content: { confirm: "yes" } };
}

function check(name: string, result: unknown, version: string | undefined, expected: string): void {
  assert.match(JSON.stringify(result), /Would delete/);
  assert.deepEqual([asked, version], [1, expected]);
  asked = 0;
  console.log(`ok   ${name}, on ${expected}`);
}

async function confirm(name: string, options: ClientOptions, expected: string): Promise<void> {
  const client = new Client(info, { capabilities, ...options });
  client.setRequestHandler("elicitation/create", approve);
  await client.connect(new StreamableHTTPClientTransport(url));
  const result = await client.callTool({ name: "delete_rows", arguments: { table: name } });
  check(name, result, client.getNegotiatedProtocolVersion(), expected);
  await client.close();
}

async function confirmWithVersion1(name: string): Promise<void> {
  const [client, transport] = [new OldClient(info, { capabilities }), new OldTransport(url)];
  client.setRequestHandler(ElicitRequestSchema, approve);
  await client.connect(transport);
  const result = await client.callTool({ name: "delete_rows", arguments: { table: name } });
  check(name, result, transport.protocolVersion, "2025-11-25");
  await client.close();
}

await confirm("client 2.x, auto", { versionNegotiation: { mode: "auto" } }, "2026-07-28");
await confirm("client 2.x, default", {}, "2025-11-25");
await confirm("client 2.x, old version", { supportedProtocolVersions: ["2025-06-18"] }, "2025-06-18");
await confirmWithVersion1("sdk 1.x");
