// Runs the cases that all Holdfast clients share. Their format is in sdk/conformance/README.md.

import assert from "node:assert/strict";
import { suite, test } from "node:test";
import { dial } from "../src/dial.node.js";
import { Gate } from "../src/gate.js";
import { BeginReason } from "../src/gen/holdfast/protocol/v1/protocol_pb.js";
import type { Cursor, Recovery, Stream } from "../src/types.js";
import { need, onlyFields, parse, read } from "./cases.js";
import { eventually, listen } from "./fake.js";

const MODES = { REPLAY: "replay", SNAPSHOT: "snapshot", LATEST_ONLY: "latest" } satisfies Record<string, Recovery>;
const INPUTS = ["do", "generation", "stream", "at", "cursors", "reason", "mode", "code", "limit", "ok"];
const NOTHING = { expect: "", resume: [] as string[], subscribe: [] as string[], latestOnly: false };

type Result = Partial<typeof NOTHING>;

interface Step extends Result {
  do: string;
  generation?: number;
  stream?: Stream;
  at?: string;
  cursors?: string[];
  reason?: keyof typeof BeginReason;
  mode?: keyof typeof MODES;
  code?: number;
  limit?: number;
  ok?: boolean;
}

interface GateCase {
  name: string;
  given?: { cursors?: string[]; topics?: Record<Stream, keyof typeof MODES> };
  steps: Step[];
}

interface FragmentsCase {
  name: string;
  limit: number;
  connections: { parts: string[]; messages: string[]; tooLarge?: boolean }[];
}

const format = ({ stream, epoch, seq, tag }: Cursor) => `${stream} ${epoch} ${seq}${tag ? ` ${tag}` : ""}`;

class Runner {
  readonly gate = new Gate();
  generation = 0;

  run(step: Step): Result {
    const { gate } = this;
    const { generation = this.generation, stream = "user:", cursors = [] } = step;
    const judged = (verdict: string) => ({
      expect:
        verdict === "COMMIT" && (step.expect === "APPLIED" || step.expect === "FAILED")
          ? gate.committed(step.expect === "APPLIED")
          : verdict,
    });
    switch (step.do) {
      case "connect": {
        const next = gate.connect();
        this.generation = next || this.generation;
        return { expect: String(next) };
      }
      case "load":
        return { expect: gate.load(generation, cursors.map(parse)) ? "LOADED" : "REFUSED" };
      case "login":
        return { resume: gate.login(step.limit ?? 999).map(format), subscribe: gate.held() };
      case "subscribe": {
        const { resume, latestOnly } = gate.subscribe(stream);
        return { resume: resume ? [format(resume)] : [], latestOnly };
      }
      case "cursor": {
        const cursor = gate.cursor(stream);
        return { expect: cursor ? format(cursor) : "" };
      }
      case "deliver":
        return judged(gate.deliver(generation, parse(step.at)));
      case "extend":
        return { expect: gate.extend(generation, parse(step.at)) ? "EXTENDED" : "REFUSED" };
      case "begin":
        return judged(gate.begin(generation, parse(step.at), need(BeginReason[need(step.reason)])));
      case "live":
        return judged(gate.live(generation, parse(step.at)));
      case "end":
        return judged(gate.end(generation, stream, step.code ?? 0));
      case "committed":
        return judged(gate.committed(step.ok ?? false));
      case "follow":
        gate.follow(stream, need(MODES[need(step.mode)]));
        break;
      case "unfollow":
      case "hold":
        gate[step.do](stream);
        break;
      case "answered":
        gate.answered(generation, stream);
        break;
      case "reload":
        gate.reload(stream, cursors.map(parse));
        break;
      case "stop":
        gate.stop();
        break;
      default:
        assert.fail(`unknown step ${step.do}`);
    }
    return {};
  }
}

suite("gate.json", () => {
  for (const { name, given = {}, steps, ...rest } of read("gate.json") as GateCase[]) {
    test(name, () => {
      onlyFields(rest, []);
      onlyFields(given, ["cursors", "topics"]);
      const { cursors = [], topics = {} } = given;
      const runner = new Runner();
      for (const [stream, mode] of Object.entries(topics)) runner.run({ do: "follow", stream: stream as Stream, mode });
      runner.run({ do: "connect" });
      runner.run({ do: "load", cursors });
      for (const stream of runner.run({ do: "login" }).subscribe as Stream[]) {
        runner.run({ do: "subscribe", stream });
        runner.run({ do: "answered", stream });
      }
      for (const at of cursors) assert.equal(runner.run({ do: "begin", at, reason: "RESUMED" }).expect, "RESUMED");

      steps.forEach((step, i) => {
        const results = Object.entries(step).filter(([field]) => !INPUTS.includes(field));
        const position = { step: i + 1, ...NOTHING };
        assert.deepEqual({ ...position, ...runner.run(step) }, { ...position, ...Object.fromEntries(results) });
      });
    });
  }
});

suite("fragments.json", () => {
  for (const { name, limit, connections, ...rest } of read("fragments.json") as FragmentsCase[]) {
    test(name, async (t) => {
      onlyFields(rest, []);
      const { server, url } = await listen(t);
      for (const { parts, messages, tooLarge = false, ...unknown } of connections) {
        onlyFields(unknown, []);
        server.once("connection", (peer, request) => {
          for (const part of parts) peer.send(Buffer.from(part.replace(/\.$/, "")), { fin: part.endsWith(".") });
          request.socket.end();
        });
        const got = { messages: [] as string[], tooLarge: false };
        let closed = false;
        const socket = dial(url, limit);
        socket.addEventListener("message", (event) => got.messages.push(String((event as { data: Buffer }).data)));
        socket.addEventListener("error", (event) => {
          got.tooLarge ||= (event as { error: { code: string } }).error.code === "WS_ERR_UNSUPPORTED_MESSAGE_LENGTH";
        });
        socket.addEventListener("close", () => (closed = true));
        await eventually(() => closed);
        assert.deepEqual(got, { messages, tooLarge });
      }
    });
  }
});
