// Uses the package as a stranger would: from a project of its own, with the examples exactly as the manual has them.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { cp, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test, type TestContext } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { build } from "esbuild";
import { eventually } from "../fake.js";
import { startDev } from "./rig.js";

const sdk = fileURLToPath(new URL("../..", import.meta.url));
const INSTALL = ["install", "--prefer-offline", "--no-audit", "--no-fund"];
const project = await mkdtemp(join(tmpdir(), "holdfast-js-"));
after(() => rm(project, { recursive: true }));

async function run(cwd: string, program: string, ...args: string[]): Promise<string> {
  try {
    return (await promisify(execFile)(program, args, { cwd, timeout: 300_000 })).stdout;
  } catch (cause) {
    throw new Error(`${program} failed: ${(cause as { stdout: string }).stdout}`, { cause });
  }
}

// --ignore-scripts packs what the Makefile has built. A second build would rewrite files that other tests are reading.
const tarball = (await run(project, "npm", "pack", "--silent", "--ignore-scripts", sdk)).trim();
await writeFile(join(project, "package.json"), JSON.stringify({ private: true, type: "module" }));
await run(project, "npm", ...INSTALL, `./${tarball}`);

const page = (name: string) => readFile(join(sdk, "../../docs", name), "utf8");
const manual = await page("js-client.md");
const pages = [manual, await page("react.md"), await page("migrating.md")].join("\n");
const examples = Array.from(pages.matchAll(/^```(tsx?)\n(.*?)^```$/gms), ([, type = "", code = ""], i) => ({
  file: `example${i}.${type}`,
  code,
}));
const files = examples.map(({ file }) => file);
await Promise.all(examples.map(({ file, code }) => writeFile(join(project, file), code)));

async function runQuickStart(t: TestContext, directory: string): Promise<void> {
  const dev = await startDev();
  await writeFile(join(directory, "start.js"), examples[0]?.code.replace("ws://127.0.0.1:8002", dev.gateway) ?? "");
  const child = spawn(process.execPath, ["start.js"], { cwd: directory, stdio: ["ignore", "pipe", "inherit"] });
  t.after(() => (child.kill(), dev.stop()));
  let output = "";
  child.stdout.on("data", (data) => (output += String(data)));
  await eventually(() => output.includes("alice: hello\n") && output.includes("stored at seq 1\n"));
}

test("the quick start runs in plain Node, which gets no React", async (t) => {
  assert.equal(existsSync(join(project, "node_modules/react")), false);
  await runQuickStart(t, project);
});

test("the hooks render with React 18, the oldest that they support", async () => {
  await run(project, "npm", ...INSTALL, "react@18", "react-dom@18", "@types/react@18", "@types/react-dom@18");
  const script = `
    import { createElement as h } from "react";
    import { renderToString } from "react-dom/server";
    import { Client } from "@holdfast-im/client";
    import { HoldfastProvider, useTimeline } from "@holdfast-im/client/react";
    const client = new Client({ url: "ws://127.0.0.1:8002", token: "alice" });
    const Chat = () => String(useTimeline("user:bob").loading);
    console.log(renderToString(h(HoldfastProvider, { client }, h(Chat))));`;
  assert.equal(await run(project, process.execPath, "--input-type=module", "--eval", script), "true\n");
});

test("the manual names the tarball, and its examples compile strictly", async () => {
  assert.ok(manual.includes(tarball));
  assert.ok(files.length >= 3);
  const options = [
    "--noEmit",
    "--strict",
    "--jsx",
    "react-jsx",
    "--exactOptionalPropertyTypes",
    "--target",
    "es2022",
    "--module",
    "nodenext",
  ];
  await run(project, process.execPath, join(sdk, "node_modules/typescript/bin/tsc"), ...options, ...files);
});

test("the examples bundle for a browser, without ws", async () => {
  const entryPoints = examples.filter(({ code }) => !code.includes("client/files")).map(({ file }) => file);
  const options = { absWorkingDir: project, entryPoints, outdir: "out", format: "esm", jsx: "automatic" } as const;
  const { metafile } = await build({ ...options, bundle: true, write: false, metafile: true });
  const packages = Object.keys(metafile.inputs).flatMap((path) => /node_modules\/([^/]+)/.exec(path)?.[1] ?? []);
  assert.deepEqual(new Set(packages), new Set(["@bufbuild", "@holdfast-im", "react", "react-dom", "scheduler"]));
});

test("the package.json at the repository's top agrees with the package's own", async () => {
  const read = async (path: string) =>
    JSON.parse((await readFile(join(sdk, path), "utf8")).replaceAll("./sdk/js/", "./")) as Record<string, unknown>;
  const [top, own] = await Promise.all([read("../../package.json"), read("package.json")]);
  for (const field of [
    "name",
    "version",
    "engines",
    "exports",
    "dependencies",
    "peerDependencies",
    "peerDependenciesMeta",
  ]) {
    assert.deepEqual(top[field], own[field], field);
  }
});

test("the package installs from a git URL as the manual says, and runs the quick start", async (t) => {
  // The repository has the package's tracked files as they are now, committed or not.
  const [repository, consumer] = [join(project, "repository"), await mkdtemp(join(tmpdir(), "holdfast-js-"))];
  t.after(() => rm(consumer, { recursive: true }));
  for (const file of (await run(sdk, "git", "ls-files", "--cached", "--others", "--exclude-standard"))
    .trim()
    .split("\n")) {
    if (existsSync(join(sdk, file))) await cp(join(sdk, file), join(repository, "sdk/js", file));
  }
  for (const file of ["package.json", ".gitignore"]) await cp(join(sdk, "../..", file), join(repository, file));
  await run(repository, "git", "init", "--quiet", "--initial-branch=main");
  await run(repository, "git", "add", ".");
  await run(
    repository,
    "git",
    "-c",
    "user.name=test",
    "-c",
    "user.email=test@example.com",
    "commit",
    "--no-gpg-sign",
    "-qm",
    "test",
  );

  const url = /^npm install (git\+file:.*)$/m.exec(manual)?.[1] ?? "";
  await writeFile(join(consumer, "package.json"), JSON.stringify({ private: true, type: "module" }));
  await run(consumer, "npm", ...INSTALL, url.replace("/path/to/holdfast", repository));
  await runQuickStart(t, consumer);
});
