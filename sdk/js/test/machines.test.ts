// Runs the shared cases for the list and the timeline. Their format is in sdk/conformance/conversations.md.

import assert from "node:assert/strict";
import { suite, test } from "node:test";
import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { ListMachine, type ListRequest } from "../src/conversations/list.js";
import { LIMITS, type Limits, type Machine } from "../src/conversations/machine.js";
import { TimelineMachine, type TimelineRequest } from "../src/conversations/timeline.js";
import type { Conversation, ConversationId, ConversationMessage } from "../src/conversations/types.js";
import { decodeConversations, decodeMessages } from "../src/conversations/wire.js";
import * as pb from "../src/gen/holdfast/protocol/v1/protocol_pb.js";
import type { Stream } from "../src/types.js";
import { decodeBegin, decodeEntry, encode } from "../src/wire.js";
import { need, onlyFields, parse, read } from "./cases.js";

interface CaseMessage {
  from?: string;
  to: Stream;
  text?: string;
  sentAt?: number;
  revision?: number;
  recalled?: boolean;
}

interface CaseEvent {
  conversation?: string;
  mark?: { readSeq?: number; unread?: number; asOf: string };
  receipt?: number;
  amendment?: { seq: number; revision?: number; recall?: boolean; message?: CaseMessage };
  settings?: { muted?: boolean; pinned?: boolean; blocked?: boolean; hiddenAt?: string };
  historyShown?: boolean;
}

interface CaseEntry extends CaseEvent {
  at: string;
  message?: CaseMessage;
  membership?: string;
  type?: pb.CommandType;
}

const ROW_SEQS = ["readSeq", "peerReadSeq", "unreadAfter", "activeAt", "lastSeq"] as const;

interface CaseRow extends Partial<Record<(typeof ROW_SEQS)[number], number>> {
  last?: CaseEntry;
  asOf: string;
  inboxAsOf?: string;
}

interface Step {
  do: string;
  entry?: CaseEntry;
  at?: string;
  reason?: keyof typeof pb.BeginReason;
  stream?: Stream;
  expect?: string;
  rows?: CaseRow[];
  totalUnread?: number;
  inboxAsOf?: string;
  entries?: CaseEntry[];
  more?: boolean;
  moreNewer?: boolean;
  seen?: string[];
  badge?: number;
  older?: boolean;
  newer?: boolean;
}

interface Case {
  name: string;
  pageSize: number;
  conversation?: ConversationId;
  around?: string;
  limits?: Partial<Limits>;
  steps: Step[];
}

/** The steps that a machine takes, each with its fields and what it does. */
type Steps = Record<string, [fields: (keyof Step)[], run: (step: Step) => void]>;

const parseOptional = (cursor: string | undefined) => (cursor === undefined ? undefined : parse(cursor));

function toMessage({ from, to, text, sentAt = 0, revision, recalled, ...rest }: CaseMessage) {
  onlyFields(rest, []);
  const [kind, receiverId] = to.split(":");
  const conversationType = kind === "group" ? 2 : 1;
  return { senderId: from, receiverId, conversationType, content: text, sentAt: BigInt(sentAt), revision, recalled };
}

function toChange(event: CaseEvent): MessageInitShape<typeof pb.EventSchema>["change"] {
  const { mark, receipt, amendment, settings, historyShown } = event;
  onlyFields(event, ["conversation", "mark", "receipt", "amendment", "settings", "historyShown"]);
  if (mark) {
    onlyFields(mark, ["readSeq", "unread", "asOf"]);
    return { case: "mark", value: { ...mark, readSeq: BigInt(mark.readSeq ?? 0), asOf: parse(mark.asOf) } };
  }
  if (amendment) {
    onlyFields(amendment, ["seq", "revision", "recall", "message"]);
    const { seq, message } = amendment;
    return { case: "amendment", value: { ...amendment, seq: BigInt(seq), message: message && toMessage(message) } };
  }
  if (settings) {
    onlyFields(settings, ["muted", "pinned", "blocked", "hiddenAt"]);
    return { case: "settings", value: { ...settings, hiddenAt: parseOptional(settings.hiddenAt) } };
  }
  if (receipt !== undefined) return { case: "receipt", value: { peerReadSeq: BigInt(receipt) } };
  return historyShown ? { case: "historyShown", value: {} } : undefined;
}

function toFrame({ at, message, membership, type, ...event }: CaseEntry): pb.Command {
  const frame = (type: pb.CommandType, data: Uint8Array) => create(pb.CommandSchema, { type, data, cursor: parse(at) });
  const change = toChange(event);
  if (message) return frame(pb.CommandType.MESSAGE, encode(pb.MessageCommandSchema, toMessage(message)));
  if (membership) return frame(pb.CommandType.MEMBERSHIP, encode(pb.MembershipSchema, { groupId: membership }));
  if (type !== undefined) return frame(type, new Uint8Array(1));
  return frame(pb.CommandType.EVENT, encode(pb.EventSchema, { conversation: need(event.conversation), change }));
}

function toRow({ last, asOf, inboxAsOf, ...rest }: CaseRow): MessageInitShape<typeof pb.ConversationSchema> {
  onlyFields(rest, [...ROW_SEQS, "id", "unread", "muted", "pinned", "hidden", "blocked"]);
  const fields = { ...rest, ...Object.fromEntries(ROW_SEQS.map((name) => [name, BigInt(rest[name] ?? 0)])) } as object;
  return { ...fields, last: last && toFrame(last), asOf: parse(asOf), inboxAsOf: parseOptional(inboxAsOf) };
}

function formatMessage({ cursor, revision, content, recalled }: ConversationMessage): string {
  return `${cursor.seq}/${revision}/${content}${recalled ? "(recalled)" : ""}`;
}

function formatRow(row: Conversation): string {
  const words = [row.id, `unread=${row.unread}`, `read=${row.readSeq}`];
  if (row.peerReadSeq > 0n) words.push(`peerRead=${row.peerReadSeq}`);
  if (row.last) words.push(`last=${formatMessage(row.last)}`);
  return [...words, ...(["muted", "pinned", "blocked"] as const).filter((flag) => row[flag])].join(" ");
}

function formatRequest(request: ListRequest | TimelineRequest | undefined): string {
  if (!request) return "none";
  const fields = {
    limit: "limit" in request && request.limit,
    only: "only" in request && request.only.join(),
    except: "except" in request && request.except.join(),
    before: "before" in request && request.before?.toString(),
    after: "after" in request && request.after.toString(),
    around: "around" in request && request.around && `${request.around.from}/${request.around.id}`,
  };
  return Object.entries(fields)
    .flatMap(([name, value]) => (value ? `${name}=${value}` : []))
    .join(" ");
}

function commonSteps<Reply>(machine: Machine<ListRequest, Reply> | Machine<TimelineRequest, Reply>): Steps {
  return {
    deliver: [
      ["entry"],
      ({ entry }) => {
        const frame = toFrame(need(entry));
        machine.input(decodeEntry(frame, true), frame.data.length);
      },
    ],
    begin: [
      ["at", "reason"],
      ({ at, reason }) => {
        const begin = create(pb.BeginSchema, { reason: need(pb.BeginReason[need(reason)]) });
        machine.input(decodeBegin(parse(at), begin), 0);
      },
    ],
    end: [["stream"], ({ stream }) => machine.input({ kind: "end", stream: need(stream) }, 0)],
    request: [["expect"], ({ expect }) => assert.equal(formatRequest(machine.request()), expect)],
    failed: [[], () => machine.failed()],
  };
}

function listSteps({ pageSize, limits }: Case): Steps {
  const machine = new ListMachine(pageSize, { ...LIMITS, ...limits });
  function reply({ rows = [], totalUnread, inboxAsOf, more }: Step): void {
    const page = {
      conversations: rows.map(toRow),
      totalUnread,
      inboxAsOf: parse(inboxAsOf),
      nextPageToken: more ? "next" : "",
    };
    machine.reply(decodeConversations(encode(pb.ConversationsReplySchema, page)));
  }
  function see({ seen = [], badge = 0, more = false }: Step): void {
    const { conversations, totalUnread, hasMore } = machine.view();
    assert.deepEqual({ seen: conversations.map(formatRow), badge: totalUnread, more: hasMore }, { seen, badge, more });
  }
  return {
    ...commonSteps(machine),
    more: [[], () => machine.wantMore()],
    reply: [["rows", "totalUnread", "inboxAsOf", "more"], reply],
    see: [["seen", "badge", "more"], see],
  };
}

function timelineSteps({ conversation, pageSize, around, limits }: Case): Steps {
  const [from = "", id] = around?.split("/") ?? [];
  const machine = new TimelineMachine(need(conversation), pageSize, id ? { from, id } : undefined, {
    ...LIMITS,
    ...limits,
  });
  function reply({ entries = [], more, moreNewer }: Step): void {
    const data = encode(pb.HistoryReplySchema, { entries: entries.map(toFrame), more, moreNewer });
    machine.reply(decodeMessages(need(conversation), data));
  }
  function see({ seen = [], older = false, newer = false }: Step): void {
    const { messages, hasOlder, hasNewer } = machine.view();
    assert.deepEqual({ seen: messages.map(formatMessage), older: hasOlder, newer: hasNewer }, { seen, older, newer });
  }
  return {
    ...commonSteps(machine),
    older: [[], () => machine.want("older")],
    newer: [[], () => machine.want("newer")],
    reply: [["entries", "more", "moreNewer"], reply],
    see: [["seen", "older", "newer"], see],
  };
}

for (const [file, stepsOf] of Object.entries({ "list.json": listSteps, "timeline.json": timelineSteps })) {
  suite(file, () => {
    for (const shared of read(file) as Case[]) {
      test(shared.name, () => {
        onlyFields(shared, ["name", "pageSize", "conversation", "around", "limits", "steps"]);
        onlyFields(shared.limits ?? {}, Object.keys(LIMITS));
        const steps = stepsOf(shared);
        shared.steps.forEach((step, i) => {
          try {
            const [fields, run] = need(steps[step.do]);
            onlyFields(step, ["do", ...fields]);
            run(step);
          } catch (cause) {
            throw new Error(`step ${i + 1}, ${step.do}: ${String(cause)}`, { cause });
          }
        });
      });
    }
  });
}
