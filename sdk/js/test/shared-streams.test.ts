// What tabs are told of a shared stream, in the orders of events that a real server gives only by chance.

import assert from "node:assert/strict";
import { test } from "node:test";
import { create, fromBinary } from "@bufbuild/protobuf";
import * as pb from "../src/gen/holdfast/protocol/v1/protocol_pb.js";
import { SharedStreams } from "../src/tabs/streams.js";
import { encode } from "../src/wire.js";
import { at, Reason, Type } from "./fake.js";

const GROUP = "group:team";

/** `told` returns what the tabs have got since the last call. "ask" is the BEGIN that makes a tab subscribe. */
function setup() {
  const lines: string[] = [];
  const streams = new SharedStreams({
    toTabs(tabs, data) {
      const { type, cursor, data: body } = fromBinary(pb.CommandSchema, data);
      const name = type === Type.BEGIN ? Reason[fromBinary(pb.BeginSchema, body).reason] : Type[type];
      for (const tab of tabs) lines.push(cursor?.epoch ? `${tab} ${name} ${cursor.seq}` : `${tab} ask`);
    },
  });
  return {
    streams,
    told: () => lines.splice(0).join(", "),
    add: (tab: string, seq?: number, first = false) => {
      const resume = seq === undefined ? [] : [create(pb.CursorSchema, at(GROUP, seq))];
      streams.add(tab, { resume, fromHead: seq === undefined }, first);
    },
    server: (type: pb.CommandType, seq: number, reason?: pb.BeginReason) => {
      const cursor = create(pb.CursorSchema, at(GROUP, seq));
      const frame = create(pb.CommandSchema, { type, cursor, data: encode(pb.BeginSchema, { reason }) });
      streams.receive(frame, cursor, encode(pb.CommandSchema, frame));
    },
  };
}

/** Tab a is live at 100, and tab b has restarted the stream from 10. */
function replaying() {
  const hub = setup();
  hub.add("a", 100, true);
  hub.server(Type.BEGIN, 100, Reason.RESUMED);
  hub.server(Type.LIVE, 100);
  hub.add("b", 10);
  hub.streams.subscribe("b", GROUP)(true);
  hub.server(Type.BEGIN, 10, Reason.RESUMED);
  assert.equal(hub.told(), "a RESUMED 100, a LIVE 100, b RESUMED 100, b LIVE 100, b RESUMED 10");
  return hub;
}

test("history that is trimmed under one tab's replay rewinds no other", () => {
  const { server, told } = replaying();
  server(Type.BEGIN, 50, Reason.TRIMMED);
  assert.equal(told(), "a ask, b TRIMMED 50");
});

test("a tab that starts at the head does so during another's replay", () => {
  const { add, told } = replaying();
  add("c");
  assert.equal(told(), "c FRESH 100");
});

test("a tab that waits for the head misses nothing that was stored after its login", () => {
  const { add, server, told } = setup();
  add("a", 10, true);
  server(Type.BEGIN, 10, Reason.RESUMED);
  server(Type.MESSAGE, 11);
  add("b");
  server(Type.MESSAGE, 12);
  told();
  server(Type.LIVE, 12);
  assert.equal(told(), "a LIVE 12, b FRESH 11, b ask");
});

test("a head that has gone back makes every tab ask", () => {
  const { server, told } = replaying();
  server(Type.LIVE, 90);
  assert.equal(told(), "a ask, b ask");
});

test("an END that answers one tab's cursor ends no other, and starts none", () => {
  const { add, server, told } = setup();
  add("a", 100, true);
  add("b", 80);
  add("c");
  server(Type.END, 100);
  assert.equal(told(), "b ask, a END 100");
});

test("a tab that starts at the head still gets a group that is joined later from its joining", () => {
  const { streams, add, server, told } = setup();
  streams.add("a", { resume: [], fromHead: false }, true);
  add("b");
  server(Type.BEGIN, 7, Reason.FRESH);
  server(Type.MESSAGE, 8);
  assert.equal(told(), "a FRESH 7, b FRESH 7, a MESSAGE 8, b MESSAGE 8");
});
