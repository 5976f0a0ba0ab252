// Uses the tarball as a stranger would: from a project of its own, with the examples exactly as the manual has them.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { build } from "esbuild";
import { eventually } from "../fake.js";
import { startDev } from "./rig.js";

const sdk = fileURLToPath(new URL("../..", import.meta.url));
const project = await mkdtemp(join(tmpdir(), "holdfast-js-"));
after(() => rm(project, { recursive: true }));

async function run(program: string, ...args: string[]): Promise<string> {
  try {
    return (await promisify(execFile)(program, args, { cwd: project, timeout: 300_000 })).stdout;
  } catch (cause) {
    throw new Error(`${program} failed: ${(cause as { stdout: string }).stdout}`, { cause });
  }
}

// --ignore-scripts packs what the Makefile has built. A second build would rewrite files that other tests are reading.
const tarball = (await run("npm", "pack", "--silent", "--ignore-scripts", sdk)).trim();
await writeFile(join(project, "package.json"), JSON.stringify({ private: true, type: "module" }));
await run("npm", "install", "--prefer-offline", "--no-audit", "--no-fund", `./${tarball}`);

const manual = await readFile(join(sdk, "../../docs/js-client.md"), "utf8");
const examples = Array.from(manual.matchAll(/^```ts\n(.*?)^```$/gms), ([, code = ""]) => code);
const files = examples.map((_, i) => `example${i}.ts`);
await Promise.all(examples.map((code, i) => writeFile(join(project, `example${i}.ts`), code)));

test("the manual names the tarball, and its examples compile strictly", async () => {
  assert.ok(manual.includes(tarball));
  assert.ok(files.length >= 3);
  const options = [
    "--noEmit",
    "--strict",
    "--exactOptionalPropertyTypes",
    "--target",
    "es2022",
    "--module",
    "nodenext",
  ];
  await run(process.execPath, join(sdk, "node_modules/typescript/bin/tsc"), ...options, ...files);
});

test("the examples bundle for a browser, without ws", async () => {
  const options = { absWorkingDir: project, entryPoints: files, outdir: "out", format: "esm" } as const;
  const { metafile } = await build({ ...options, bundle: true, write: false, metafile: true });
  const packages = Object.keys(metafile.inputs).flatMap((path) => /node_modules\/([^/]+)/.exec(path)?.[1] ?? []);
  assert.deepEqual(new Set(packages), new Set(["@bufbuild", "@holdfast-im"]));
});

test("the quick start runs in plain Node", async (t) => {
  const dev = await startDev();
  await writeFile(join(project, "start.js"), examples[0]?.replace("ws://127.0.0.1:8002", dev.gateway) ?? "");
  const child = spawn(process.execPath, ["start.js"], { cwd: project, stdio: ["ignore", "pipe", "inherit"] });
  t.after(() => (child.kill(), dev.stop()));
  let output = "";
  child.stdout.on("data", (data) => (output += String(data)));
  await eventually(() => output.includes("alice: hello\n") && output.includes("stored at seq 1\n"));
});
