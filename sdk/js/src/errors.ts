/** The gRPC status numbers that Holdfast gives. An application's commands may give others. */
export const Code = {
  InvalidArgument: 3,
  NotFound: 5,
  PermissionDenied: 7,
  ResourceExhausted: 8,
  FailedPrecondition: 9,
  OutOfRange: 11,
  Unimplemented: 12,
  Internal: 13,
  Unavailable: 14,
  Unauthenticated: 16,
} as const;

/** The WebSocket close codes that have a meaning here. */
export const CloseCode = {
  Broken: 1006,
  Draining: 1012,
  Overloaded: 1013,
  TokenRefused: 4001,
  TokenExpired: 4002,
  Kicked: 4003,
  Replaced: 4004,
  Timeout: 4008,
} as const;

/** The base of this package's errors. */
export class HoldfastError extends Error {
  override name = "HoldfastError";
}

/** A command or a stream was refused: by the server, or by the client where it knows that the server would. */
export class RefusedError extends HoldfastError {
  override name = "RefusedError";
  /** See {@link Code}. */
  readonly code: number;

  constructor(code: number, message: string) {
    super(message);
    this.code = code;
  }
}

/** A command may or may not have taken effect; `cause` says why. After any other error, a send has stored nothing. */
export class OutcomeUnknownError extends HoldfastError {
  override name = "OutcomeUnknownError";

  constructor(cause: unknown) {
    super(`outcome unknown: ${toError(cause).message}`, { cause });
  }
}

/** A connection ended or could not be made. */
export class ConnectionError extends HoldfastError {
  override name = "ConnectionError";
  /** See {@link CloseCode}. Undefined if the connection never opened, or if the client gave it up. */
  readonly closeCode: number | undefined;

  constructor(message: string, closeCode?: number) {
    super(message);
    this.closeCode = closeCode;
  }
}

/** The client has stopped for good. `cause` says why, and is undefined after `close()`. */
export class ClosedError extends HoldfastError {
  override name = "ClosedError";

  constructor(cause?: Error) {
    super(cause ? `the client is closed: ${cause.message}` : "the client is closed", cause && { cause });
  }
}

/** No retry will help. Throw it from `token`, `onUpdate` or a store to stop the client. */
export class FatalError extends HoldfastError {
  override name = "FatalError";
}

export function toError(thrown: unknown): Error {
  if (thrown instanceof Error) return thrown;
  try {
    return new Error(String(thrown), { cause: thrown });
  } catch {
    // Such as an object without a prototype.
    return new Error("a value that has no text was thrown", { cause: thrown });
  }
}

export function invalid(message: string): RefusedError {
  return new RefusedError(Code.InvalidArgument, message);
}

export function unsubscribed(): RefusedError {
  return new RefusedError(Code.FailedPrecondition, "unsubscribed before the topic began");
}

export function lacksConversations(): RefusedError {
  return new RefusedError(Code.Unimplemented, 'the server lacks the feature "conversations" and must be upgraded');
}

/** Whether the error is a refusal with this code. */
export function hasCode(error: unknown, code: number): boolean {
  return error instanceof RefusedError && error.code === code;
}

export function isRetryable(code: number | undefined): boolean {
  return code === Code.ResourceExhausted || code === Code.Unavailable;
}
