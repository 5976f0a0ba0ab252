// A gateway that a test scripts frame by frame, over real sockets.

import assert from "node:assert/strict";
import { once } from "node:events";
import type { AddressInfo } from "node:net";
import type { TestContext } from "node:test";
import { type DescMessage, fromBinary, type MessageInitShape } from "@bufbuild/protobuf";
import { Client, type ClientOptions, type State, type StreamEvent, type Update } from "@holdfast-im/client";
import { type WebSocket, WebSocketServer } from "ws";
import * as pb from "../src/gen/holdfast/protocol/v1/protocol_pb.js";
import { encode } from "../src/wire.js";

export const { CommandType: Type, BeginReason: Reason } = pb;
export const INBOX = "user:alice";
/** The terms of a login at a server that has conversations. */
export const OFFER = { features: ["conversations"] };

type Fields = MessageInitShape<typeof pb.CommandSchema>;
type Terms = MessageInitShape<typeof pb.LoginReplySchema>;

/** The real timer and clock, saved here because tests mock the global ones. */
const { setTimeout: realTimeout, performance: clock } = globalThis;

export const sleep = (ms: number) => new Promise((resolve) => realTimeout(resolve, ms));

/** Waits for a condition. The limit only ends a test that hangs, so it allows for a machine that other suites keep busy. */
export async function eventually<T>(test: () => T | undefined | false): Promise<T> {
  for (const deadline = clock.now() + 90_000; clock.now() < deadline; await sleep(2)) {
    const result = test();
    if (result) return result;
  }
  throw new Error(`timed out waiting for ${String(test)}`);
}

/** A promise that the test resolves. */
export function latch(): { promise: Promise<void>; open: () => void } {
  let open!: () => void;
  const promise = new Promise<void>((resolve) => (open = resolve));
  return { promise, open };
}

export async function listen(t: TestContext): Promise<{ server: WebSocketServer; url: string }> {
  const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
  await once(server, "listening");
  t.after(() => {
    for (const socket of server.clients) socket.terminate();
    server.close();
  });
  return { server, url: `ws://127.0.0.1:${(server.address() as AddressInfo).port}` };
}

export const range = (from: number, to: number) => Array.from({ length: to - from + 1 }, (_, i) => from + i);

export const at = (stream: string, seq: number) => ({ stream, epoch: "e1", seq: BigInt(seq) });

/** The server's end of one connection. */
export class Peer {
  readonly socket: WebSocket;
  /** The commands that have arrived and that the test has not yet read. Heartbeats are only counted. */
  readonly commands: pb.Command[] = [];
  heartbeats = 0;
  answersHeartbeats = true;
  closeCode: number | undefined;

  constructor(socket: WebSocket) {
    this.socket = socket;
    socket.on("close", (code) => (this.closeCode = code));
    socket.on("error", () => undefined);
    socket.on("message", (data: Buffer) => {
      const command = fromBinary(pb.CommandSchema, data);
      if (command.type !== Type.HEARTBEAT) {
        this.commands.push(command);
        return;
      }
      this.heartbeats++;
      if (this.answersHeartbeats) this.reply(command);
    });
  }

  async expect(type: pb.CommandType): Promise<pb.Command> {
    const command = await eventually(() => this.commands.shift());
    assert.equal(Type[command.type], Type[type]);
    return command;
  }

  send(fields: Fields): void {
    this.socket.send(encode(pb.CommandSchema, fields));
  }

  reply({ type, requestId }: pb.Command, fields: Pick<Fields, "code" | "msg" | "data" | "cursor"> = {}): void {
    this.send({ ...fields, type, requestId });
  }

  async login(terms: Terms = {}, type: pb.CommandType = Type.LOGIN): Promise<pb.LoginCommand> {
    const command = await this.expect(type);
    this.reply(command, { data: encode(pb.LoginReplySchema, { userId: "alice", ...terms }) });
    return fromBinary(pb.LoginCommandSchema, command.data);
  }

  async subscribed(code = 0): Promise<pb.SubscribeCommand> {
    const command = await this.expect(Type.SUBSCRIBE);
    this.reply(command, { code });
    return fromBinary(pb.SubscribeCommandSchema, command.data);
  }

  async message(): Promise<pb.MessageCommand & { command: pb.Command }> {
    const command = await this.expect(Type.MESSAGE);
    return { ...fromBinary(pb.MessageCommandSchema, command.data), command };
  }

  begin(stream: string, seq: number, reason: pb.BeginReason, snapshot?: Uint8Array): void {
    this.send({ type: Type.BEGIN, cursor: at(stream, seq), data: encode(pb.BeginSchema, { reason, snapshot }) });
  }

  deliver(stream: string, seq: number, fields: MessageInitShape<typeof pb.MessageCommandSchema> = {}): void {
    const data = encode(pb.MessageCommandSchema, { senderId: "bob", receiverId: "alice", ...fields });
    this.send({ type: Type.MESSAGE, cursor: at(stream, seq), data });
  }

  event(stream: string, seq: number, event: MessageInitShape<typeof pb.EventSchema>): void {
    this.send({ type: Type.EVENT, cursor: at(stream, seq), data: encode(pb.EventSchema, event) });
  }

  /** Reads the next command, and returns its fields with the functions that answer it. */
  async read<D extends DescMessage>(type: pb.CommandType, schema: D) {
    const command = await this.expect(type);
    return {
      fields: fromBinary(schema, command.data),
      answer: (data?: Uint8Array) => this.reply(command, { data }),
      refuse: (code: number) => this.reply(command, { code, msg: `refused with ${code}` }),
    };
  }

  /** Waits for a round trip, after which each side has received all that the other sent before it. */
  async sync(): Promise<void> {
    this.socket.ping();
    await once(this.socket, "pong");
  }
}

/** A client of a new fake gateway, and a record of what it has told the application. */
export async function setup(t: TestContext, options: Partial<ClientOptions> = {}) {
  const { server, url } = await listen(t);
  const peers: Peer[] = [];
  server.on("connection", (socket) => peers.push(new Peer(socket)));
  const client = new Client({ url, token: "secret", minBackoff: 1, maxBackoff: 10, ...options });
  t.after(() => client.close());

  const states: State[] = [];
  const streams: StreamEvent[] = [];
  const updates: Update[] = [];
  client.on("state", (state) => states.push(state));
  client.on("stream", (event) => streams.push(event));
  client.on("committed", (update) => updates.push(update));
  const accept = () => eventually(() => peers.shift());
  return {
    client,
    peers,
    states,
    streams,
    updates,
    accept,
    /** The seqs of the committed messages. */
    seqs: () => updates.filter(({ kind }) => kind === "message").map(({ cursor }) => Number(cursor.seq)),
    /** Connects, logs in, and begins the inbox. */
    async online(terms: Terms = {}): Promise<Peer> {
      const connected = client.connect();
      const peer = await accept();
      await peer.login(terms);
      peer.begin(INBOX, 0, Reason.FRESH);
      await connected;
      await eventually(() => updates.length > 0);
      return peer;
    },
  };
}
