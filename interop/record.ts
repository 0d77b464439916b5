// Drives the jobs of reviewers and operators in headless Chromium, with over 300 calls, through `mrtr proxy` on two
// replicas. Each browser request goes to the next replica, as behind a load balancer.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { parseArgs } from "node:util";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import type { Page } from "playwright-core";
import { press, Viewer } from "./console_browser.ts";
import { freePort, start, until } from "./console_stage.ts";

const { browser, mrtr, store, screenshots } = parseArgs({
  options: {
    browser: { type: "string" },
    mrtr: { type: "string" },
    store: { type: "string" },
    screenshots: { type: "string" },
  },
}).values;
assert.ok(browser && mrtr && store, "usage: record.ts --browser PROGRAM --mrtr PROGRAM --store URL [--screenshots DIR]");

const folder = mkdtempSync(`${tmpdir()}/mrtr-record-`);
process.on("exit", () => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));
const ports = [await freePort(), await freePort()];
let turn = 0;
const balancer = createServer((incoming, outgoing) => {
  const { method, url: path, headers } = incoming;
  const forwarded = request({ host: "127.0.0.1", port: ports[turn++ % 2], method, path, headers }, (reply) =>
    reply.pipe(outgoing.writeHead(reply.statusCode ?? 502, reply.headers)),
  );
  incoming.pipe(forwarded.on("error", () => outgoing.destroy()));
}).listen(0, "127.0.0.1");
await once(balancer, "listening");
const site = `http://127.0.0.1:${(balancer.address() as AddressInfo).port}`;

for (const port of ports) {
  const settings = `name = "files"
listen = "127.0.0.1:${port}"
public_url = "${site}"
store = "${store}"
audit = "audit.jsonl"
wait = "1ms"
operators = "ops"
upstream.command = ${JSON.stringify([`${import.meta.dirname}/node_modules/.bin/mcp-server-filesystem`, folder])}
upstream.timeout = "3s"
rule = [
  { name = "changes", tools = ["write_file", "edit_file"], action = "review", reviewers = "docs", quorum = 2 },
  { tools = "read_text_file", action = "confirm" },
  { tools = "create_directory", action = "confirm", remember = "1h" },
]
user = [
  { name = "ada", token = "ada", console_token = "ada-web" },
  { name = "eve", token = "eve" },
  { name = "zed", token = "zed", tenant = "acme" },
  { name = "bea", console_token = "bea-web", groups = "docs" },
  { name = "cal", console_token = "cal-web", groups = "docs" },
  { name = "ops", console_token = "ops-web", groups = "ops" },
]`;
  writeFileSync(`${folder}/${port}.toml`, settings);
  // It warns of each of 200 revocations.
  start(mrtr, ["proxy", "--config", `${folder}/${port}.toml`], "ignore");
  await until("a proxy", () => fetch(`http://127.0.0.1:${port}/ready`).then(({ ok }) => ok, () => false));
}
const viewer = await Viewer.launch(browser, screenshots);

type Call = (tool: string, args: Record<string, unknown>) => Promise<{ text: string; task: unknown }>;

// It takes every offer to remember.
async function agent(token: string): Promise<Call> {
  const options = { capabilities: { elicitation: {} }, versionNegotiation: { mode: "auto" as const } };
  const client = new Client({ name: "interop", version: "1" }, options);
  client.setRequestHandler("elicitation/create", async ({ params }) => ({
    action: "accept",
    content: { confirm: JSON.stringify(params).includes('"remember"') ? "remember" : "yes" },
  }));
  const requestInit = { headers: { authorization: `Bearer ${token}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(`${site}/mcp`), { requestInit }));
  return async (name, args) => {
    const { content, _meta: meta } = await client.callTool({ name, arguments: args });
    return { text: content.map((part) => (part.type === "text" ? part.text : "")).join("\n"), task: meta?.["mrtr/task"] };
  };
}

async function signedIn(name: string): Promise<Page> {
  const page = await viewer.tab();
  await page.goto(`${site}/console`);
  await page.getByLabel("Your token").fill(`${name}-web`);
  await press(page, "Sign in");
  return page;
}

async function follow(page: Page, name: string): Promise<void> {
  await Promise.all([page.waitForEvent("load"), page.getByRole("link", { name }).first().click()]);
}

async function openReview(page: Page, words: string): Promise<void> {
  await follow(page, "Inbox");
  await page.getByRole("searchbox").fill(words);
  await press(page, "Search");
  await follow(page, words);
}

const [ada, eve, zed] = [await agent("ada"), await agent("eve"), await agent("zed")];
const [bea, cal, ops] = [await signedIn("bea"), await signedIn("cal"), await signedIn("ops")];
const result = (task: unknown) =>
  until("the task's result", async () => {
    const reply = await ada("wait_for_task", { task_id: task });
    return reply.task === undefined && reply.text;
  });

for (let number = 0; number < 300; number += 1) {
  const path = `${folder}/customers/exports/quarterly/region-${number % 7}/report-${number}.csv`;
  await (number % 3 === 0 ? ada : eve)("write_file", { path, content: `id,total\n${number},${number * 37}\n` });
}
await follow(bea, "Inbox");
await viewer.inspect(bea, "fleet-inbox", "300 reviews", { whole: false });
const rows = await bea.locator(".row .brief").allInnerTexts();
assert.equal(new Set(rows).size, 50);
await bea.getByRole("searchbox").fill("ada region-3");
await press(bea, "Search");
await viewer.inspect(bea, "fleet-search", "15 reviews", { whole: false });
console.log("ok   an inbox of 300 has a total, rows that differ, and a search");

const source = Array.from({ length: 300 }, (_, line) => `export const limit${line} = ${line};`).join("\n");
const written = await ada("write_file", { path: `${folder}/limits.ts`, content: source });
await openReview(bea, "limits.ts");
await openReview(cal, "limits.ts");
await viewer.inspect(bea, "fleet-long-review", "Go to the vote", { whole: false });
assert.equal((await bea.locator("main").innerText()).split("limit299").length, 2);
assert.match(await bea.title(), /^write_file .*limits\.ts · Review/);
await bea.getByLabel("Comment").fill("Ticket 4711");
await Promise.all([bea.waitForEvent("load"), bea.getByRole("button", { name: "Approve" }).dblclick()]);
await bea.getByText("You have approved").waitFor();
assert.equal(await bea.getByRole("alert").count(), 0);
await press(cal, "Approve");
await viewer.inspect(cal, "fleet-stale", "Yours is now the deciding vote", { whole: false });
await cal.getByText("Ticket 4711").waitFor();
await press(cal, "Approve");
// Its agent has not polled.
while (!(await cal.getByText("Approved, and succeeded").isVisible())) {
  await cal.getByText(/Approved, and (running|not run yet|succeeded)/).waitFor();
  await cal.reload();
}
await viewer.inspect(cal, "fleet-has-run", "Approved, and succeeded", { whole: false });
assert.match(await result(written.task), /Successfully wrote/);
assert.equal(readFileSync(`${folder}/limits.ts`, "utf8"), source);
console.log("ok   a file is shown once, a double tap is no error, a stale page asks again, and the outcome follows");

const edits = [
  { oldText: "export const limit7 = 7;\nexport const limit8 = 8;", newText: "export const limit7 = 7000;\nlet limit8 = 8;" },
  { oldText: "no such text", newText: "no such line" },
];
const patch = "--- a/limits.ts\n+++ b/limits.ts\n@@ -1,2 +1,2 @@\n export const limit0 = 0;\n-const a = 1;\n+const a = 2;";
const edited = await ada("edit_file", { path: `${folder}/limits.ts`, edits, patch });
for (const page of [bea, cal]) {
  await openReview(page, "7000");
  await viewer.inspect(page, "fleet-edit", "oldText");
  assert.deepEqual((await page.locator("ins").allInnerTexts()).slice(0, 2), ["7000;", "let"]);
  await press(page, "Approve");
}
assert.match(await result(edited.task), /Could not find/);
await cal.reload();
await viewer.inspect(cal, "fleet-failed", "Approved, and failed");
await follow(bea, "Inbox");
await follow(bea, "Decided");
await viewer.inspect(bea, "fleet-decided", "2 reviews");
const caller = await signedIn("ada");
await follow(caller, "Your calls");
await viewer.inspect(caller, "fleet-own", "102 reviews", { whole: false });
await follow(caller, "edit_file");
await viewer.inspect(caller, "fleet-own-review", "Could not find");
console.log("ok   an edit is marked, reviewers list what they decided, and the caller follows their own call");

for (const pasted of [String(edited.task), cal.url()]) {
  await follow(ops, "Calls");
  await ops.getByLabel("Id or link").fill(pasted);
  await press(ops, "Find");
  await viewer.inspect(ops, "fleet-call-failed", "Could not find");
  assert.equal(await ops.locator(".badge.succeeded").count(), 0);
}
// Reading a pipe that nobody writes to never ends.
spawnSync("mkfifo", [`${folder}/pipe`]);
assert.match((await zed("read_text_file", { path: `${folder}/pipe` })).text, /unknown/);
await follow(ops, "Calls");
await viewer.inspect(ops, "fleet-calls", "report-299", { whole: false });
await follow(ops, "unknown outcome");
await ops.getByLabel("Tenant").fill("acme");
await press(ops, "Filter");
await follow(ops, "read_text_file");
await ops.getByLabel("What really happened").fill("It only read.\nSee ticket 4712.");
await press(ops, "Settle");
await viewer.inspect(ops, "fleet-settled", "See ticket 4712");
assert.doesNotMatch(await ops.locator("body").innerText(), /read\.\\n|awaits an operator/);
console.log("ok   an operator finds a failed call by its task and by a link, and settles the one that awaits them");

for (const name of ["drafts", "final"]) {
  await ada("create_directory", { path: `${folder}/${name}` });
}
await follow(ops, "Grants");
await viewer.inspect(ops, "fleet-grants", "create_directory");
await follow(ops, "The calls that it has approved");
await viewer.inspect(ops, "fleet-grant-uses", "final");
assert.equal(await ops.locator(".row").count(), 1);

await follow(ops, "Blocks");
await ops.getByLabel("User").fill("eve");
await ops.getByLabel("Reason").fill("Her agent is looping.\nAsk in #agents.");
await press(ops, "Block");
await viewer.inspect(ops, "fleet-blocks", "is looping");
const blocked = async () => (await eve("list_allowed_directories", {})).text.includes("is looping");
await until("the block on both replicas", async () => (await blocked()) && (await blocked()));
await follow(ops, "See or revoke its calls");
await ops.getByText("Revoke all of these").click();
await ops.getByLabel("Reason").fill("Looping");
await viewer.inspect(ops, "fleet-revoke-all", "every waiting or running call", { whole: false });
await press(ops, "Revoke all");
await viewer.inspect(ops, "fleet-revoked", "200 calls revoked", { whole: false });
await follow(bea, "Inbox");
await bea.getByText("100 reviews").waitFor();
await follow(ops, "Blocks");
await press(ops, "Lift");
await viewer.inspect(ops, "fleet-no-blocks", "Nothing is blocked");
await until("the block to lift", async () => !(await blocked()) && !(await blocked()));
console.log("ok   a grant leads to its uses, and a user is blocked, has 200 calls revoked at once, and is let in again");

const audit = (...flags: string[]) => spawnSync(mrtr, ["audit", `${folder}/audit.jsonl`, ...flags], { encoding: "utf8" });
const revocations = async () => audit("--user", "eve").stdout.match(/ ended +revoked /g)?.length === 200;
await until("every ending in the audit", revocations);
assert.equal(audit("--verify").status, 0);
console.log("ok   the audit of both replicas has each ending, in one whole chain");

await viewer.browser.close();
// This also stops the servers.
process.exit(0);
