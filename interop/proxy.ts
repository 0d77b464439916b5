// Signs in to the console of `mrtr proxy` in headless Chromium: by the link on a laptop, and by a token on a fleet.

import assert from "node:assert/strict";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { parseArgs } from "node:util";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import type { Page } from "playwright-core";
import { Viewer } from "./console_browser.ts";
import { freePort, signedIn, start, until } from "./console_stage.ts";

const { browser, mrtr, screenshots } = parseArgs({
  options: { browser: { type: "string" }, mrtr: { type: "string" }, screenshots: { type: "string" } },
}).values;
assert.ok(browser && mrtr, "usage: proxy.ts --browser PROGRAM --mrtr PROGRAM [--screenshots FOLDER]");

const folder = mkdtempSync(`${tmpdir()}/mrtr-proxy-`);
process.on("exit", () => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));
const upstream = [`${import.meta.dirname}/node_modules/.bin/mcp-server-filesystem`, folder];
const viewer = await Viewer.launch(browser, screenshots);
const info = { name: "interop", version: "1" };

async function write(client: Client, name: string): Promise<void> {
  const content = "<script>alert(1)</script>\nSecond line";
  const result = await client.callTool({ name: "write_file", arguments: { path: `${folder}/${name}`, content } });
  assert.notEqual(result.isError, true, JSON.stringify(result));
  assert.equal(readFileSync(`${folder}/${name}`, "utf8"), content);
}

async function signIn(page: Page, token: string): Promise<void> {
  await page.getByLabel("Your token").fill(token);
  await page.getByRole("button", { name: "Sign in" }).click();
}

async function onALaptop(command: string): Promise<void> {
  writeFileSync(`${folder}/browser`, `#!/bin/sh\necho "$1" >"${folder}/link"\n`, { mode: 0o755 });
  const [host, env] = [new Client(info), { PATH: process.env.PATH ?? "", BROWSER: `${folder}/browser` }];
  await host.connect(new StdioClientTransport({ command, args: ["proxy", "--", ...upstream], env, stderr: "ignore" }));
  const writing = write(host, "laptop.txt");
  const file = `${folder}/link`;
  const link = await until("the link", async () => existsSync(file) && readFileSync(file, "utf8"));
  const [page, stranger] = [await viewer.tab(), await viewer.tab()];
  await page.goto(link);
  assert.doesNotMatch(page.url(), /code=/);
  await viewer.inspect(page, "proxy-review", "<script>alert(1)</script>");
  await stranger.goto(link);
  await viewer.inspect(stranger, "proxy-used-link", "each link signs in only once");
  assert.doesNotMatch(await page.locator("body").innerText(), /\b(host|owner|this machine)\b/);
  await page.getByRole("button", { name: "don't ask again" }).click();
  await writing;
  await write(host, "remembered.txt");
  await page.reload();
  await viewer.inspect(page, "proxy-review-approved", "Approved, and succeeded");
  await host.close();
  console.log("ok   a host that cannot ask is approved through a link that works once, and is not asked again");
}

async function onAFleet(command: string): Promise<void> {
  const address = `127.0.0.1:${await freePort()}`;
  const settings = `listen = "${address}"
upstream.command = ${JSON.stringify(upstream)}
rule = [{ tools = "write_*", action = "review", reviewers = "finance" }]
user = [{ name = "ada", token = "ada" }, { name = "bea", token = "agent", console_token = "bea", groups = "finance" }]`;
  writeFileSync(`${folder}/mrtr.toml`, settings);
  const proxy = start(command, ["proxy", "--config", `${folder}/mrtr.toml`]);
  await until("the proxy", () => fetch(`http://${address}/ready`).then(({ ok }) => ok, () => false));
  const agent = new Client(info);
  const requestInit = { headers: signedIn("ada") };
  await agent.connect(new StreamableHTTPClientTransport(new URL(`http://${address}/mcp`), { requestInit }));
  const writing = write(agent, "fleet.txt");
  const review = await until("the review", async () => {
    const inbox = await fetch(`http://${address}/console/api/reviews`, { headers: signedIn("bea") });
    return ((await inbox.json()) as { reviews: { id: string }[] }).reviews[0];
  });
  const page = await viewer.tab();
  await page.goto(`http://${address}/console/reviews/${review.id}`);
  await page.getByLabel("Your token").fill("nobody");
  await page.keyboard.press("Enter");
  await viewer.inspect(page, "proxy-sign-in", "That token is not known");
  await signIn(page, "agent");
  await viewer.inspect(page, "proxy-agents-token", "That token is for MCP");
  await signIn(page, "bea");

  const [reason, second] = ['Not "this" file\n<b>yet</b>', await page.context().newPage()];
  await page.getByLabel("Reason").fill(reason);
  await second.goto(`http://${address}/console`);
  await second.getByRole("button", { name: "Sign out" }).click();
  await viewer.inspect(second, "proxy-signed-out", "You have signed out");
  await page.getByRole("button", { name: "Reject" }).click();
  await viewer.inspect(page, "proxy-session-ended", "That did not count");
  await signIn(page, "bea");
  await viewer.inspect(page, "proxy-back-at-the-review", "That did not count");
  assert.equal(await page.getByLabel("Reason").inputValue(), reason);
  console.log("ok   a vote after signing out does not count, and leads back to its page with its reason");

  await page.getByRole("button", { name: "Approve" }).click();
  await writing;
  await agent.close();
  proxy.child.kill();
  console.log("ok   a reviewer signs in with a token, and comes back to the review");
}

async function withAPreview(command: string): Promise<void> {
  const [address, path] = [`127.0.0.1:${await freePort()}`, `${folder}/plan.md`];
  const resolver = ["python3", `${import.meta.dirname}/../examples/resolvers/diff.py`, folder];
  const settings = `listen = "${address}"
upstreams = { notes.command = ${JSON.stringify(upstream)}, gone.command = ["false"] }
rule = [{ tools = "edit_file", action = "review", reviewers = "editors", resolver = ${JSON.stringify(resolver)} }]
user = [{ name = "ada", token = "ada" }, { name = "bea", console_token = "bea", groups = "editors" }]`;
  writeFileSync(`${folder}/several.toml`, settings);
  writeFileSync(path, "# Plan\n\n  - ship on Friday\n  - rest\n");
  const proxy = start(command, ["proxy", "--config", `${folder}/several.toml`]);
  await until("the proxy", () => fetch(`http://${address}/ready/notes`).then(({ ok }) => ok, () => false));
  const [agent, requestInit] = [new Client(info), { headers: signedIn("ada") }];
  await agent.connect(new StreamableHTTPClientTransport(new URL(`http://${address}/mcp/notes`), { requestInit }));
  const edits = [{ oldText: "Friday", newText: "<b>Monday</b>" }];
  const editing = agent.callTool({ name: "edit_file", arguments: { path, edits } });
  const page = await viewer.tab({ extraHTTPHeaders: signedIn("bea") });
  await until("the review", async () => (await page.goto(`http://${address}/console`)) && page.locator("a.row").count());
  await viewer.inspect(page, "proxy-several-inbox", "notes");
  await page.locator("a.row").click();
  await viewer.inspect(page, "proxy-preview", "+  - ship on <b>Monday</b>");
  await page.getByRole("button", { name: "Approve" }).click();
  assert.notEqual((await editing).isError, true);
  assert.match(readFileSync(path, "utf8"), /Monday/);
  await agent.close();
  proxy.child.kill();
  console.log("ok   a reviewer sees which upstream a call is for, and its resolver's diff as text");
}

await onALaptop(mrtr);
await onAFleet(mrtr);
await withAPreview(mrtr);
await viewer.browser.close();
