/**
 * An outbox store for Node.
 *
 * @packageDocumentation
 */

import { createHash } from "node:crypto";
import { mkdir, open, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { HoldfastError } from "./errors.js";
import type { OutboxStore } from "./outbox/types.js";

const FILE_NAME = /^[0-9a-f]{64}\.json$/;

/** Keeps an outbox in a directory, with a file for each message. Only one outbox may use the directory at a time. */
export class FileOutboxStore implements OutboxStore {
  readonly #directory: string;

  constructor(directory: string) {
    this.#directory = directory;
  }

  async load(): Promise<[string, string][]> {
    await mkdir(this.#directory, { recursive: true, mode: 0o700 });
    const entries: [string, string][] = [];
    for (const name of await readdir(this.#directory)) {
      const path = join(this.#directory, name);
      try {
        if (FILE_NAME.test(name)) entries.push(JSON.parse(await readFile(path, "utf8")) as [string, string]);
      } catch (cause) {
        throw new HoldfastError(`the outbox's file ${path} cannot be read`, { cause });
      }
    }
    return entries;
  }

  async put(key: string, value: string): Promise<void> {
    const temporary = join(this.#directory, "unfinished");
    await writeFile(temporary, JSON.stringify([key, value]), { mode: 0o600, flush: true });
    await rename(temporary, this.#path(key));
    await this.#syncDirectory();
  }

  async delete(key: string): Promise<void> {
    await rm(this.#path(key), { force: true });
    await this.#syncDirectory();
  }

  /** A key is the application's text, so only its hash is a safe name. */
  #path(key: string): string {
    return join(this.#directory, `${createHash("sha256").update(key).digest("hex")}.json`);
  }

  async #syncDirectory(): Promise<void> {
    if (process.platform === "win32") return; // It has no such call.
    const directory = await open(this.#directory);
    await directory.sync().finally(() => directory.close());
  }
}
