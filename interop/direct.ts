// Usage: direct.ts MRTR PYTHON FOLDER. Uses servers that ask in the legacy way, directly and through the proxy, and
// requires the same tools, questions and results of both.

import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [mrtr, python, folder] = process.argv.slice(2);
assert.ok(mrtr && python && folder, "usage: direct.ts MRTR PYTHON FOLDER");
const [LEGACY, MODERN] = ["2025-11-25", "2026-07-28"];
const root = `${folder}/root`;
mkdirSync(root, { recursive: true });
writeFileSync(`${root}/note.txt`, "in the root");

interface Case {
  name: string;
  command: [string, ...string[]];
  /** A server of both eras asks a modern client in the legacy way only if its version is pinned. */
  hasBothEras?: true;
  /** Each tool, its arguments, and what its result must have. */
  calls: [string, Record<string, unknown>, RegExp][];
}

const cases: Case[] = [
  {
    name: "server-everything",
    command: [`${import.meta.dirname}/node_modules/.bin/mcp-server-everything`],
    calls: [
      ["get-roots-list", {}, /Notes/],
      ["trigger-elicitation-request", {}, /Name: Ada/],
      ["trigger-url-elicitation", { url: "http://localhost/pay", elicitationId: "pay" }, /completed/],
      ["trigger-sampling-request", { prompt: "Why?" }, /Because/],
    ],
  },
  {
    name: "server-filesystem",
    command: [`${import.meta.dirname}/node_modules/.bin/mcp-server-filesystem`],
    calls: [
      ["read_text_file", { path: `${root}/note.txt` }, /in the root/],
      ["read_text_file", { path: `${folder}/elsewhere` }, /Access denied/],
    ],
  },
  {
    name: "the Python SDK's ctx.elicit",
    command: [python, `${import.meta.dirname}/python_asking.py`],
    hasBothEras: true,
    calls: [["greet", {}, /Hello, Ada and Ada/]],
  },
];

/** All that the client sees, less what tells the eras apart. */
async function use([command, ...args]: Case["command"], { calls }: Case, version: string): Promise<unknown[]> {
  const capabilities = { elicitation: { form: {}, url: {} }, sampling: {}, roots: { listChanged: true } };
  const versionNegotiation = version === MODERN ? { mode: "auto" as const } : undefined;
  const client = new Client({ name: "interop", version: "1" }, { capabilities, versionNegotiation });
  const seen: unknown[] = [];
  client.setRequestHandler("roots/list", () => ({ roots: [{ uri: pathToFileURL(root).href, name: "Notes" }] }));
  client.setRequestHandler("elicitation/create", ({ params }) => {
    seen.push(params.message, params.mode === "url" ? params.url : params.requestedSchema);
    return params.mode === "url" ? { action: "accept" } : { action: "accept", content: { name: "Ada" } };
  });
  client.setRequestHandler("sampling/createMessage", ({ params }) => {
    seen.push(params.messages, params.systemPrompt);
    return { model: "scripted", role: "assistant", content: { type: "text", text: "Because." } };
  });
  await client.connect(new StdioClientTransport({ command, args, stderr: "ignore" }));
  assert.equal(client.getNegotiatedProtocolVersion(), version);
  // Used directly, these servers take up their roots a moment after the handshake, and nothing says when.
  await sleep(command === mrtr ? 0 : 1000);
  seen.push((await client.listTools()).tools.map(({ name }) => name).filter((name) => name !== "wait_for_task"));
  for (const [name, values, wanted] of calls) {
    const { content, structuredContent, isError } = await client.callTool({ name, arguments: values });
    assert.match(JSON.stringify(content), wanted);
    seen.push(content, structuredContent, isError ?? false);
  }
  await client.close();
  return seen;
}

for (const each of cases) {
  const direct = await use(each.command, each, LEGACY);
  for (const version of [LEGACY, MODERN]) {
    const pin = each.hasBothEras && version === MODERN ? `protocol = "${LEGACY}"` : "";
    writeFileSync(`${folder}/mrtr.toml`, `[upstream]\n${pin}\n[[rule]]\ntools = "*"\naction = "allow"`);
    const proxy: Case["command"] = [mrtr, "proxy", "--config", `${folder}/mrtr.toml`, "--", ...each.command];
    assert.deepEqual(await use(proxy, each, version), direct);
    console.log(`ok   ${each.name}, on ${version}`);
  }
}
