// Drives the console in headless Chromium, on the testbed and in the example `refunds`.

import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import type { Page } from "playwright-core";
import { press, tabTo, Viewer } from "./console_browser.ts";
import { type Name, Replica, signedIn, start, until } from "./console_stage.ts";

const { browser, examples, screenshots } = parseArgs({
  options: { browser: { type: "string" }, examples: { type: "string" }, screenshots: { type: "string" } },
}).values;
assert.ok(browser && examples, "usage: console.ts --browser PROGRAM --examples FOLDER [--screenshots FOLDER]");

const folder = mkdtempSync(`${tmpdir()}/mrtr-console-`);
process.on("exit", () => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));
const releasers = ["--role=bea=sre", "--role=cal=sre", "--role=ops=security"];
const replica = await Replica.start(`${examples}/testbed`, folder, releasers);
// Its reviews soon expire, and it is killed in a call.
const doomed = await Replica.start(`${examples}/testbed`, folder, ["--lease-ms=5000", "--review-ms=3000"]);
const viewer = await Viewer.launch(browser, screenshots);

const STATEMENT = `BEGIN;
UPDATE accounts
   SET balance = balance - 1849.00
 WHERE customer_id = 4711 AND currency = 'EUR';
DROP TABLE payouts_2025;
COMMIT;`;

function effects(id: string): string[] {
  return existsSync(`${folder}/${id}.log`) ? readFileSync(`${folder}/${id}.log`, "utf8").trim().split("\n") : [];
}

async function visit(name: Name, path: string): Promise<Page> {
  const page = await viewer.tab({ extraHTTPHeaders: signedIn(name) });
  await page.goto(replica.url(path));
  return page;
}

async function look(name: Name, path: string, picture: string, text: string, options = {}): Promise<void> {
  const page = await visit(name, path);
  await viewer.inspect(page, picture, text, options);
  await page.context().close();
}

// The tool ignores the other arguments, which its reviewers see all the same.
async function payout(id: string, others: Record<string, unknown> = {}): Promise<{ task: unknown; review: string }> {
  const { task } = await replica.call("payout", { id, ...others });
  return { task, review: await replica.review(id) };
}



async function check(what: string, run: () => Promise<void>): Promise<void> {
  await run();
  await Promise.all(viewer.browser.contexts().map((context) => context.close()));
  console.log(`ok   ${what}`);
}

// A booking whose undos cannot write their log. Their tries take two minutes, which pass during the other checks.
await replica.call("book", { id: "lisbon" }, async () => {
  rmSync(`${folder}/lisbon.log`);
  mkdirSync(`${folder}/lisbon.log`);
  const ops = await visit("ops", `calls/${await replica.findCall("tool=book")}`);
  await ops.getByLabel("Reason").fill("The trip is off");
  await press(ops, "Revoke");
  return "yes";
});
const pausesBetweenUndos = sleep(127_000);

await check("two reviewers approve, and the call runs once", async () => {
  await look("bea", "", "inbox-empty", "Nothing to review");
  const options = { dry_run: false, timeout: 30, schema: "", lock: null, notify: ["dba", "billing"] };
  const { task, review } = await payout("northwind", { statement: STATEMENT, options });
  await payout("globex");
  const bea = await visit("bea", "");
  await bea.getByRole("link", { name: "northwind" }).click();
  await viewer.inspect(bea, "review", "DROP TABLE payouts_2025");
  await press(bea, "Approve");
  await viewer.inspect(bea, "review-voted", "You have approved");
  await look("bea", "", "inbox", "You approved");
  await look("ada", `reviews/${review}`, "review-own", "your own call");
  await look("dov", `reviews/${review}`, "review-not-yours", "Not yours to review");
  await look(
    "ops",
    `calls?id=${(await replica.get<{ call: string }>("bea", `reviews/${review}`)).call}`,
    "call-in-review",
    "1 of 2",
  );
  assert.deepEqual(effects("northwind"), []);

  const cal = await visit("cal", `reviews/${review}`);
  await press(cal, "Approve");
  await cal.reload();
  await viewer.inspect(cal, "review-approved", "not run yet");
  assert.equal(await replica.result(task), "paid 10 by bea cal");
  assert.deepEqual(effects("northwind"), ["paid 10"]);
});

await check("a reviewer rejects by keyboard alone, and Enter in the reason casts no vote", async () => {
  const { task, review } = await payout("initech");
  const bea = await visit("bea", "");
  await tabTo(bea, "a:has-text('initech')");
  await bea.keyboard.press("Enter");
  await bea.waitForURL(replica.url(`reviews/${review}`));
  await tabTo(bea, "#reason");
  await bea.keyboard.type("Wrong account.\nAsk billing first.");
  assert.equal(await bea.getByLabel("Reason").inputValue(), "Wrong account.\nAsk billing first.");
  await tabTo(bea, "button:has-text('Reject')");
  await bea.keyboard.press("Enter");
  await viewer.inspect(bea, "review-rejected", "Rejected by bea");
  assert.deepEqual((await replica.get("bea", `reviews/${review}`)).approved_by, []);
  assert.match(await replica.result(task), /Wrong account/);
  assert.deepEqual(effects("initech"), []);
});

await check("a review by two groups shows each one's progress, and an approver can still reject", async () => {
  const { task } = await replica.call("release", { id: "v2" });
  const review = `reviews/${await replica.review("v2")}`;
  const tally = "1 of 1 approval from sre, 0 of 1 approval from security";
  const bea = await visit("bea", review);
  await press(bea, "Approve");
  await viewer.inspect(bea, "review-groups-voted", "1 more approval from security");
  assert.deepEqual(await bea.locator("main").getByRole("button").allInnerTexts(), ["Reject"]);
  await look("cal", "", "inbox-groups", "May need your vote");
  await look("cal", review, "review-groups-surplus", "Yours counts only if");

  const ops = await visit("ops", `calls/${await replica.findCall("tool=release")}`);
  await viewer.inspect(ops, "call-groups", tally);
  await ops.getByRole("link", { name: "Go to the review" }).click();
  await viewer.inspect(ops, "review-groups", "deciding vote");

  await bea.getByLabel("Reason").fill("The canary has just failed");
  await press(bea, "Reject");
  await viewer.inspect(bea, "review-groups-rejected", "Rejected by bea");
  assert.match(await replica.result(task), /canary/);
  assert.deepEqual(effects("v2"), []);
});

await check("an operator sees which sleep or event a call waits for", async () => {
  for (const [kind, delay, words] of [
    ["sleep", 600_000, "It sleeps"],
    ["event", 1, "waits for this event"],
  ] as const) {
    await replica.call("deploy", { id: kind, delay_ms: delay });
    const call = `calls/${await replica.findCall("tool=deploy")}`;
    const awaited = async () => (await replica.get<{ questions: { kind: string }[] }>("ops", call)).questions[0]?.kind;
    await until(`its ${kind}`, async () => (await awaited()) === kind);
    await look("ops", call, `call-${kind}`, words);
  }
});

await check("a reason that is too long is still in its field", async () => {
  const bea = await visit("bea", `reviews/${await replica.review("globex")}`);
  const reason = `\n${"This is a long story. ".repeat(100)}`;
  await bea.getByLabel("Reason").fill(reason);
  await press(bea, "Reject");
  await viewer.inspect(bea, "review-reason-refused", "That was not accepted");
  assert.equal(await bea.getByLabel("Reason").inputValue(), reason);
});

await check("an operator revokes a waiting call", async () => {
  const { text } = await replica.call("delete_records", { id: "orders" }, async () => {
    const ops = await visit("ops", "calls");
    await ops.getByLabel("State").selectOption("waiting");
    await ops.getByLabel("Tool").fill("delete_records");
    await press(ops, "Filter");
    await viewer.inspect(ops, "calls-filtered", "delete_records");
    await ops.getByRole("link", { name: "delete_records" }).click();
    await viewer.inspect(ops, "call-waiting", "Open questions");
    await ops.getByLabel("Reason").fill("Change freeze until Monday");
    await press(ops, "Revoke");
    await viewer.inspect(ops, "call-revoked", "Change freeze until Monday");
    return "yes";
  });
  assert.match(text, /Change freeze until Monday/);
  assert.deepEqual(effects("orders"), []);
});

await check("a review that is replaced, withdrawn, expired or unknown says so", async () => {
  const { task, review } = await payout("umbrella");
  writeFileSync(`${folder}/umbrella.rows`, "5000");
  await replica.approve("bea", review);
  await replica.approve("cal", review);
  await replica.call("wait_for_task", { task_id: task });
  const renewed = await replica.review("umbrella");
  const bea = await visit("bea", `reviews/${review}`);
  await viewer.inspect(bea, "review-replaced", "Replaced by a new review");
  await bea.getByRole("link", { name: "Go to the new review" }).click();
  await viewer.inspect(bea, "review-with-note", "Pay 5000 to umbrella?");
  await replica.call("wait_for_task", { task_id: task, cancel: true });
  await look("bea", `reviews/${renewed}`, "review-withdrawn", "nothing to decide");

  await doomed.call("refund", { id: "hooli" });
  const late = await until(
    "the refund's review",
    async () => (await replica.get("ops", `calls/${await replica.findCall("tool=refund")}`)).reviews?.[0],
  );
  await until("it to expire", async () => (await replica.get("bea", `reviews/${late.id}`)).state === "expired");
  await look("bea", `reviews/${late.id}`, "review-expired", "Its time ran out");
  await look("bea", "reviews/nonsense", "review-unknown", "No such review");
  await look("bea", "calls", "not-an-operator", "For operators only");
});

await check("an operator settles a call whose replica was killed", async () => {
  const { task } = await doomed.call("migrate", { id: "archive", delay_ms: 600_000 });
  const id = await replica.findCall("tool=migrate&state=running");
  await until("its step to begin", async () => effects("archive").length > 0);
  await look("ops", `calls/${id}`, "call-running", "asks the call to stop");
  doomed.program.child.kill("SIGKILL");
  await replica.findCall("state=interrupted");
  const ops = await visit("ops", "calls");
  await viewer.inspect(ops, "calls", "interrupted");
  await ops.getByLabel("Id or link").fill(id);
  await press(ops, "Find");
  await viewer.inspect(ops, "call-interrupted", "went silent");
  await ops.getByLabel("What really happened").fill("The copy is incomplete, and I have dropped it");
  await press(ops, "Settle");
  await viewer.inspect(ops, "call-settled", "I have dropped it");
  assert.match(await replica.result(task), /I have dropped it/);
  assert.equal(effects("archive").length, 1);
});

await check("an operator revokes a grant", async () => {
  await replica.call("tidy", { id: "drafts" }, async () => "remember");
  const ops = await visit("ops", "grants");
  await viewer.inspect(ops, "grants", "drafts");
  await press(ops, "Revoke");
  await viewer.inspect(ops, "grants-empty", "No grants");
});

await check("hostile, deep and large arguments stay text and fit a phone", async () => {
  const hostile = await payout("<b>acme\u202Egpj.exe", {
    "pass\u200Bword": "<img src=x onerror=alert(1)>",
    typed: "U+202E",
    statement: `DELETE FROM users WHERE id = 7${"\n".repeat(300)}OR 1 = 1${" ".repeat(500)}-- \u2066admin\u2069`,
    comment: "DELETE FROM users -- only the one test account that was asked for: WHERE id = 7",
    order: "\u05D0 1 - 2 \u05D1",
    rows: [{ name: "\u05E9\u05DC\u05D5\u05DD", count: 3, code: "3" }, [], {}, `Z${"\u0301\u0336".repeat(5)}algo`],
    ["k".repeat(90)]: "0123456789abcdef".repeat(12),
    nested: Array.from({ length: 8 }).reduce((inner) => ({ within: inner, beside: 1 }), "core"),
  });
  const bea = await visit("bea", `reviews/${hostile.review}`);
  await viewer.inspect(bea, "review-hostile", "<img src=x onerror=alert(1)>");
  assert.equal(await bea.locator("img").count(), 0);
  await look("bea", "", "inbox-hostile", "U+202E");

  const nested = Array.from({ length: 124 }).reduce((inner) => ({ within: inner }), "core");
  const large = await payout("large", {
    nested,
    text: "x".repeat(900_000),
    numbers: Array.from({ length: 15_000 }, (_, index) => index),
  });
  await look("bea", `reviews/${large.review}`, "review-large", "level 125", { whole: false });
});

await check("another origin can neither post nor frame", async () => {
  const { review } = await payout("wonka");
  const target = replica.url(`reviews/${review}`);
  const html = `<form method="post" action="${target}/approve"><button>Win</button></form><iframe src="${target}"></iframe>`;
  const other = createServer((_, response) => response.setHeader("content-type", "text/html").end(html)).listen(
    0,
    "127.0.0.1",
  );
  await once(other, "listening");
  // The browser sends this header with every request, as it would a cookie.
  const bea = await viewer.tab({ extraHTTPHeaders: signedIn("bea") });
  const framing = bea.waitForEvent("requestfailed");
  await bea.goto(`http://127.0.0.1:${(other.address() as AddressInfo).port}/`);
  assert.equal((await framing).failure()?.errorText, "net::ERR_BLOCKED_BY_RESPONSE");
  await press(bea, "Win");
  await viewer.inspect(bea, "other-origin", "Sent from another site");
  assert.deepEqual((await replica.get("bea", `reviews/${review}`)).approved_by, []);
});

await check("the example refunds pays once, after both managers approve in one browser", async () => {
  const { output } = start(`${examples}/refunds`, []);
  const links = await until(
    "its links",
    async () => output().match(/http:\S+(?=\n)/g)?.length === 2 && output().match(/http:\S+/g),
  );
  const page = await viewer.tab();
  for (const [index, link] of links.entries()) {
    assert.doesNotMatch(output(), /The shop pays/);
    await page.goto(link);
    await page.getByRole("link", { name: "A-1042" }).click();
    await viewer.inspect(page, `refunds-${index + 1}`, "cracked boiler");
    await press(page, "Approve");
  }
  await until("the refund", async () => output().includes("Refunds paid: 1."));
});

await check("an operator settles a call whose undo kept failing, and has its steps undone", async () => {
  await pausesBetweenUndos;
  const ops = await visit("ops", `calls/${await replica.findCall("tool=book&outcome=unknown")}`);
  await viewer.inspect(ops, "call-undoable", "could not be undone");
  rmSync(`${folder}/lisbon.log`, { recursive: true });
  await ops.getByLabel("What really happened").fill("The log is writable again");
  await press(ops, "Settle and undo");
  await until("its steps to be undone", async () => {
    await ops.reload();
    return (await ops.locator(".badge.undone").count()) === 2;
  });
  await viewer.inspect(ops, "call-undone", "was undone");
  assert.deepEqual(effects("lisbon"), ["undo car 2", "undo room 1"]);
});

await viewer.browser.close();
// This also stops the servers.
process.exit(0);
