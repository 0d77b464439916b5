// Runs the recipes for stdio with the official client. `mrtr`, and a `python3` with the SDK, must be on the path.

import assert from "node:assert/strict";
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { enterHome, recipe } from "./recipe.ts";

interface Server {
  command: string;
  args: string[];
}

const home = enterHome();
const path = `${home}/notes/todo.md`;

function withSettings(heading: string): Server {
  writeFileSync("mrtr.toml", recipe(heading, "toml"));
  return { command: "mrtr", args: ["proxy", "--config", `${home}/mrtr.toml`] };
}

// Makes one call on 2026-07-28, and gives each question's message and then the result.
async function call(
  server: Server,
  name: string,
  args: Record<string, string>,
  answer: () => Record<string, string>,
): Promise<string[]> {
  const options = { capabilities: { elicitation: {} }, versionNegotiation: { mode: "auto" as const } };
  const [client, seen] = [new Client({ name: "interop", version: "1" }, options), [] as string[]];
  client.setRequestHandler("elicitation/create", ({ params }) => {
    seen.push(params.message);
    return { action: "accept", content: answer() };
  });
  const env = { npm_config_offline: "true" };
  await client.connect(new StdioClientTransport({ ...server, env, stderr: "ignore" }));
  assert.equal(client.getNegotiatedProtocolVersion(), "2026-07-28");
  const { content } = await client.callTool({ name, arguments: args });
  await client.close();
  return [...seen, ...content.map((part) => (part.type === "text" ? part.text : ""))];
}

const host = JSON.parse(recipe("Put it in a host's settings", "json").replace("/home/ada", home));
const written = await call(host.mcpServers.notes, "write_file", { path, content: "milk\n" }, () => ({
  confirm: "yes",
}));
assert.match(written.join("\n"), /^Run "write_file"\?.*Successfully wrote/s);
console.log("ok   a host's settings");

copyFileSync(`${import.meta.dirname}/../examples/resolvers/diff.py`, "diff.py");
const [first, second, result] = await call(
  withSettings("Show a diff before a file changes"),
  "write_file",
  { path, content: "tea\n" },
  () => {
    writeFileSync(path, "eggs\n");
    return { confirm: "yes" };
  },
);
assert.match(first, /-milk\n.*\+tea/);
assert.match(second, /-eggs\n.*\+tea/);
assert.match(result, /Successfully wrote/);
assert.equal(readFileSync(path, "utf8"), "tea\n");
console.log("ok   a diff, which is shown again after an edit");

copyFileSync(`${import.meta.dirname}/python_asking.py`, "server.py");
const greeted = await call(withSettings("Pass on a Python server's own questions"), "greet", {}, () => ({
  name: "Ada",
}));
assert.deepEqual(greeted, ["Who is there?", "Who else?", "Hello, Ada and Ada"]);
console.log("ok   a Python server's own questions");
