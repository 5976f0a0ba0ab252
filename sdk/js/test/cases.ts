// Reads the files of sdk/conformance.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import type { Cursor, Stream } from "../src/types.js";

export function read(file: string): unknown[] {
  const cases = JSON.parse(readFileSync(new URL(`../../conformance/${file}`, import.meta.url), "utf8")) as unknown[];
  assert.ok(cases.length > 0);
  return cases;
}

export function onlyFields(object: object, known: string[]): void {
  for (const field of Object.keys(object)) assert.ok(known.includes(field), `unknown field ${field}`);
}

export function need<T>(value: T | undefined): T {
  assert.ok(value !== undefined, "a field is missing or has an unknown value");
  return value;
}

export function parse(text: string | undefined): Cursor {
  const [stream, epoch, seq, tag = "0"] = need(text).split(" ");
  return { stream: stream as Stream, epoch: need(epoch), seq: BigInt(need(seq)), tag: Number(tag) };
}
