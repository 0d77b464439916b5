// The blocks of docs/proxy/recipes.md, and a home in which they run as they stand.

import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";

const PAGE = readFileSync(`${import.meta.dirname}/../docs/proxy/recipes.md`, "utf8");

export function recipe(heading: string, language: string): string {
  const block = PAGE.split(`## ${heading}\n`)[1]?.split(`\`\`\`${language}\n`)[1]?.split("```")[0];
  assert.ok(block, `there is no ${language} under "${heading}"`);
  return block;
}

// It becomes this process's home and folder. There `npx` finds the servers at their locked versions.
export function enterHome(): string {
  const home = mkdtempSync(`${tmpdir()}/mrtr-recipes-`);
  process.on("exit", () => rmSync(home, { recursive: true }));
  mkdirSync(`${home}/notes`);
  symlinkSync(`${import.meta.dirname}/node_modules`, `${home}/node_modules`);
  Object.assign(process.env, { HOME: home, npm_config_offline: "true" });
  process.chdir(home);
  return home;
}
