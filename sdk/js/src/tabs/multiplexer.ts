import { toBinary } from "@bufbuild/protobuf";
import { Code } from "../errors.js";
import * as pb from "../gen/holdfast/protocol/v1/protocol_pb.js";
import { decodeMessage, encode, tryDecode } from "../wire.js";
import { type Outputs, SharedStreams } from "./streams.js";

const { CommandType } = pb;
/** What the name of a watch, as a stream, starts with. */
const PRESENCE = "presence:";
/** The codes with which a login fails for good. */
const LOGIN_REFUSALS: number[] = [
  Code.InvalidArgument,
  Code.NotFound,
  Code.PermissionDenied,
  Code.FailedPrecondition,
  Code.Unauthenticated,
];

export interface Links extends Outputs {
  toServer(data: Uint8Array<ArrayBuffer>): void;
  /** Turns away a tab whose token the server has refused, which would have closed a connection of its own. */
  refuse(tab: string, reason: string): void;
}

/**
 * Makes one connection look like a connection of its own to each of several tabs. It does no I/O. This file has the
 * commands: it numbers them anew, turns later logins into refreshes, and stops only what no other tab still wants.
 */
export class Multiplexer {
  readonly #links: Links;
  readonly #streams: SharedStreams;
  /** The tabs that have sent something, each with the users whose presence it watches. */
  readonly #tabs = new Map<string, Set<string>>();
  /** What to do with each reply. Every tab bounds its own commands. */
  readonly #pending = new Map<number, (reply: pb.Command) => void>();
  /** The logins that wait for an earlier one. The first is at the server. */
  readonly #logins: { tab: string; command: pb.Command }[] = [];
  /** The tab whose LOGIN the server got last. */
  #presenter: string | undefined;
  /** That tab, if its LOGIN was refused. */
  #refusedTab: string | undefined;
  #loggedIn = false;
  #lastId = 0;

  constructor(links: Links) {
    this.#links = links;
    this.#streams = new SharedStreams(links);
  }

  /** Those of the tabs whose tokens the server has not seen, since it has accepted no login yet. */
  waitingForLogin(tabs: Iterable<string>): string[] {
    return this.#loggedIn ? [] : [...tabs].filter((tab) => tab !== this.#presenter);
  }

  fromTab(tab: string, data: Uint8Array<ArrayBuffer>): void {
    const command = tryDecode(pb.CommandSchema, data);
    if (!command) return;
    const watches = this.#tabs.get(tab) ?? new Set();
    this.#tabs.set(tab, watches);
    const stream = () => tryDecode(pb.SubscribeCommandSchema, command.data)?.stream ?? "";
    switch (command.type) {
      case CommandType.HEARTBEAT: {
        // It has no request ID, so every tab takes its reply as a sign of life.
        this.#links.toServer(data);
        return;
      }
      case CommandType.LOGIN:
        if (this.#logins.push({ tab, command }) === 1) this.#logInNext();
        return;
      case CommandType.SUBSCRIBE: {
        this.#forward(tab, command, this.#streams.subscribe(tab, stream()));
        return;
      }
      case CommandType.PAUSE:
      case CommandType.UNSUBSCRIBE: {
        const onReply = this.#streams.stop(tab, stream());
        if (onReply) this.#forward(tab, command, onReply);
        else this.#reply(tab, command, {});
        return;
      }
      case CommandType.WATCH: {
        const { add = [], remove = [] } = tryDecode(pb.WatchCommandSchema, command.data) ?? {};
        const added = add.filter((user) => !watches.has(user));
        for (const user of remove) watches.delete(user);
        for (const user of added) watches.add(user);
        const data = encode(pb.WatchCommandSchema, { add, remove: this.#unwatched(remove) });
        this.#forward(tab, { ...command, data }, (ok) => {
          if (!ok) for (const user of added) watches.delete(user);
        });
        return;
      }
      default: {
        this.#forward(tab, command);
        return;
      }
    }
  }

  /** Takes a message from the server, and returns whether it could be read. */
  fromServer(data: Uint8Array): boolean {
    const frame = tryDecode(pb.CommandSchema, data);
    if (!frame) return false;
    if (frame.requestId !== 0) {
      this.#pending.get(frame.requestId)?.(frame);
      this.#pending.delete(frame.requestId);
    } else if (frame.cursor && !frame.cursor.stream.startsWith(PRESENCE)) {
      this.#streams.receive(frame, frame.cursor, data);
    } else {
      this.#links.toTabs(this.#streams.audience(decodeMessage(frame)?.to), data);
    }
    return true;
  }

  /** Forgets a tab, and stops the topics and watches that were only its own. */
  remove(tab: string): void {
    const watches = this.#tabs.get(tab) ?? [];
    this.#tabs.delete(tab);
    if (tab === this.#refusedTab) this.#endLogin();
    for (const stream of this.#streams.remove(tab)) {
      this.#request(CommandType.UNSUBSCRIBE, encode(pb.SubscribeCommandSchema, { stream }));
    }
    for (const users = this.#unwatched([...watches]); users.length > 0;) {
      this.#request(CommandType.WATCH, encode(pb.WatchCommandSchema, { remove: users.splice(0, 200) }));
    }
  }

  /** Sends the oldest waiting login. After the first it is a REFRESH, by which the server checks that the user is the same. */
  #logInNext(): void {
    const next = this.#logins[0];
    if (!next) return;
    const { tab, command } = next;
    const login = tryDecode(pb.LoginCommandSchema, command.data) ?? { resume: [], fromHead: false };
    const first = !this.#loggedIn;
    if (first) this.#presenter = tab;
    const data = first ? command.data : encode(pb.LoginCommandSchema, { ...login, resume: [], fromHead: false });
    this.#request(first ? CommandType.LOGIN : CommandType.REFRESH, data, (reply) => {
      const refused = LOGIN_REFUSALS.includes(reply.code);
      if (refused && !first) this.#links.refuse(tab, reply.msg);
      else this.#reply(tab, command, reply);
      if (reply.code === 0) {
        this.#loggedIn = true;
        this.#streams.add(tab, login, first);
        if (!this.#tabs.has(tab)) this.remove(tab);
      }
      // A refused LOGIN closes the connection, which must not be taken for the next tab's fault. If no close comes, the
      // refused tab gives up.
      if (refused && first && this.#tabs.has(tab)) this.#refusedTab = tab;
      else this.#endLogin();
    });
  }

  #endLogin(): void {
    this.#refusedTab = undefined;
    this.#logins.shift();
    this.#logInNext();
  }

  #unwatched(users: string[]): string[] {
    return users.filter((user) => ![...this.#tabs.values()].some((watches) => watches.has(user)));
  }

  #forward(tab: string, command: pb.Command, onReply?: (ok: boolean) => void): void {
    this.#request(command.type, command.data, (reply) => {
      this.#reply(tab, command, reply);
      onReply?.(reply.code === 0);
    });
  }

  #request(type: pb.CommandType, data: Uint8Array, onReply?: (reply: pb.Command) => void): void {
    const requestId = (this.#lastId = (this.#lastId % 0xffffffff) + 1);
    if (onReply) this.#pending.set(requestId, onReply);
    this.#links.toServer(encode(pb.CommandSchema, { type, data, requestId }));
  }

  #reply(tab: string, command: pb.Command, reply: Partial<pb.Command>): void {
    const { type, requestId } = command;
    this.#links.toTabs(
      [tab],
      toBinary(pb.CommandSchema, { ...command, data: new Uint8Array(), ...reply, type, requestId }),
    );
  }
}
