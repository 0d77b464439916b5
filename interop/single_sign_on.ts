// Usage: single_sign_on.ts BROWSER. Runs that recipe with a real issuer. `mrtr` and `oauth2-proxy` must be on the path.

import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import Provider from "oidc-provider";
import type { Page } from "playwright-core";
import { press, Viewer } from "./console_browser.ts";
import { freePort, start, until } from "./console_stage.ts";
import { enterHome, recipe } from "./recipe.ts";

const viewer = await Viewer.launch(process.argv[2], undefined);
const path = `${enterHome()}/notes/todo.md`;
const [issuerPort, sitePort, proxyPort] = [await freePort(), await freePort(), await freePort()];
const [ISSUER, SITE] = [`http://127.0.0.1:${issuerPort}`, `http://127.0.0.1:${sitePort}`];
const [CLIENT_SECRET, COOKIE_SECRET] = [randomBytes(16).toString("hex"), randomBytes(16).toString("hex")];
Object.assign(process.env, { ISSUER, SITE, CLIENT_SECRET, COOKIE_SECRET });
const agent = { client_id: "agent", redirect_uri: `${ISSUER}/back`, resource: `${SITE}/mcp` };

// Any name signs in, as an editor.
const claimsOf = (sub: string) => ({ sub, email: `${sub}@example.com`, email_verified: true, groups: ["editors"] });
new Provider(ISSUER, {
  clients: [
    { client_id: "mrtr-console", client_secret: CLIENT_SECRET, redirect_uris: [`${SITE}/oauth2/callback`] },
    { client_id: agent.client_id, token_endpoint_auth_method: "none", redirect_uris: [agent.redirect_uri] },
  ],
  claims: { openid: ["sub"], email: ["email", "email_verified"], groups: ["groups"] },
  conformIdTokenClaims: false,
  findAccount: (_, accountId) => ({ accountId, claims: () => claimsOf(accountId) }),
  extraTokenClaims: (_, token) => ("accountId" in token ? claimsOf(token.accountId) : undefined),
  features: { resourceIndicators: { getResourceServerInfo: () => ({ scope: "mcp", accessTokenFormat: "jwt" }) } },
}).listen(issuerPort, "127.0.0.1");

function block(language: string): string {
  return recipe("Use single sign-on", language).replace(":8000", `:${proxyPort}`).replace(":4180", `:${sitePort}`);
}

async function signIn(name: string, url: string): Promise<Page> {
  const page = await viewer.browser.newPage();
  await page.goto(url);
  await page.locator("[name=login]").fill(name);
  await page.locator("[name=password]").fill("any");
  await press(page, "Sign-in");
  await press(page, "Continue");
  return page;
}

async function agentsToken(name: string): Promise<string> {
  const code_verifier = randomBytes(32).toString("hex");
  const code_challenge = createHash("sha256").update(code_verifier).digest("base64url");
  const asked = { ...agent, scope: "mcp", response_type: "code", code_challenge, code_challenge_method: "S256" };
  const page = await signIn(name, `${ISSUER}/auth?${new URLSearchParams(asked)}`);
  const code = new URL(page.url()).searchParams.get("code") ?? assert.fail(page.url());
  const body = new URLSearchParams({ ...agent, grant_type: "authorization_code", code, code_verifier });
  return (await (await fetch(`${ISSUER}/token`, { method: "POST", body })).json()).access_token;
}

writeFileSync("mrtr.toml", block("toml"));
start("mrtr", ["proxy", "--config", "mrtr.toml"], "ignore");
start("sh", ["-c", `exec ${block("sh")}`], "ignore");
const metadata = `${SITE}/.well-known/oauth-protected-resource/mcp`;
await until("both proxies", async () => (await fetch(metadata).catch(() => undefined))?.ok);
assert.deepEqual((await (await fetch(metadata)).json()).authorization_servers, [ISSUER]);
assert.equal((await fetch(agent.resource, { method: "POST" })).status, 401);
console.log("ok   an agent with no token is told of the issuer");

const client = new Client({ name: "interop", version: "1" }, { versionNegotiation: { mode: "auto" } });
const requestInit = { headers: { authorization: `Bearer ${await agentsToken("ada")}` } };
await client.connect(new StreamableHTTPClientTransport(new URL(agent.resource), { requestInit }));
const call = { name: "write_file", arguments: { path, content: "milk" }, _meta: { "mrtr/waitMs": 0 } };
assert.match(JSON.stringify(await client.callTool(call)), /wait_for_task/);

const beasAgent = { headers: { authorization: `Bearer ${await agentsToken("bea")}` }, redirect: "manual" as const };
assert.equal((await fetch(`${SITE}/console/api/reviews`, beasAgent)).status, 302);
assert.equal((await fetch(`http://127.0.0.1:${proxyPort}/console/api/reviews`, beasAgent)).status, 401);
console.log("ok   a reviewer's agent cannot open the console");

const bea = await signIn("bea", `${SITE}/console`);
await bea.getByRole("link", { name: "write_file" }).click();
await bea.getByText("ada@example.com").first().waitFor();
const ada = await signIn("ada", bea.url());
await ada.getByText("write_file").first().waitFor();
assert.equal(await ada.getByRole("button", { name: /^Approve/ }).count(), 0);
assert.ok(!existsSync(path));
await bea.getByRole("button", { name: /^Approve/ }).click();
await until("the file", async () => existsSync(path) && readFileSync(path, "utf8") === "milk");
console.log("ok   the caller cannot approve, and another editor can");

await viewer.browser.close();
process.exit();
