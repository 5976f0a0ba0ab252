/**
 * The Holdfast client, for browsers and Node. It keeps one connection up, and hands the application each entry of
 * each stream once and in order, whatever happens to that connection.
 *
 * @packageDocumentation
 */

export { Client } from "./client.js";
export type * from "./conversations/types.js";
export {
  CloseCode,
  ClosedError,
  Code,
  ConnectionError,
  FatalError,
  HoldfastError,
  OutcomeUnknownError,
  RefusedError,
} from "./errors.js";
export type { ClientOptions, Store } from "./options.js";
export type * from "./outbox/types.js";
export { type Status, type StatusOptions, watchStatus } from "./status.js";
export type * from "./types.js";
