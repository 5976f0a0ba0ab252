import { spawn, execFileSync } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { type Browser, chromium } from "playwright-core";

export interface Dev {
  gateway: string;
  page: string;
  /** Calls a method of the backend API. */
  backend(method: string, request: object): Promise<unknown>;
  stop(): Promise<void>;
}

/** Starts the `holdfast dev` that the Makefile builds, by default on free ports. */
export async function startDev(listen = "127.0.0.1:0", ...flags: string[]): Promise<Dev> {
  const program = fileURLToPath(new URL("../../build/holdfast", import.meta.url));
  const child = spawn(program, ["dev", "--listen", listen, "--api-listen", "127.0.0.1:0", ...flags], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(child, "exit");
  process.once("exit", () => child.kill());

  let welcome = "";
  for await (const line of createInterface(child.stdout)) if ((welcome += `${line}\n`).includes("Backend API")) break;
  child.stdout.resume();
  const gateway = /Clients +(\S+)/.exec(welcome)?.[1];
  const page = /Demo page +(\S+)/.exec(welcome)?.[1];
  if (!gateway || !page) throw new Error(`holdfast dev named no addresses:\n${welcome}`);

  return {
    gateway,
    page,
    async backend(method, request) {
      const response = await fetch(`${page}holdfast.backend.v1.Backend/${method}`, {
        method: "POST",
        headers: { Authorization: "Bearer dev", "Content-Type": "application/json" },
        body: JSON.stringify(request),
      });
      if (!response.ok) throw new Error(`${method}: ${await response.text()}`);
      return response.json() as Promise<unknown>;
    },
    async stop() {
      child.kill();
      await exited;
    },
  };
}

/** Starts a Redis without a disk, which a test can freeze. */
export async function startRedis() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const port = String((probe.address() as AddressInfo).port);
  await once(probe.close(), "close");
  const child = spawn("redis-server", ["--bind", "127.0.0.1", "--port", port, "--save", ""], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  const stop = () => void child.kill("SIGKILL");
  process.once("exit", stop);
  for await (const line of createInterface(child.stdout)) if (line.includes("Ready to accept")) break;
  child.stdout.resume();
  return {
    url: `redis://127.0.0.1:${port}`,
    run: (...command: string[]) => execFileSync("redis-cli", ["-p", port, ...command], { encoding: "utf8" }),
    freeze: () => void child.kill("SIGSTOP"),
    thaw: () => void child.kill("SIGCONT"),
    stop,
  };
}

/** Starts the Chromium on PATH, or the browser that CHROMIUM names. */
export function startBrowser(args: string[] = []): Promise<Browser> {
  const program = process.env.CHROMIUM ?? "chromium";
  return chromium.launch({
    executablePath: execFileSync("sh", ["-c", 'command -v "$0"', program], { encoding: "utf8" }).trim(),
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
      ...args,
    ],
  });
}
