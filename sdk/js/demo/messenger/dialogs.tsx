import { type ReactElement, type ReactNode, useEffect, useId, useRef, useState } from "react";
import { Icon } from "../chat/Icon.js";
import { reasonOf } from "../format.js";
import { post } from "../server.js";
import { linkTo } from "./links.js";

interface DialogProps {
  title: string;
  onClose: () => void;
  children: ReactNode;
}

/** A modal dialog. The browser keeps the focus in it, closes it at Escape, and then gives the focus back. */
export function Dialog({ title, onClose, children }: DialogProps): ReactElement {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  useEffect(() => {
    if (!dialog.current?.open) dialog.current?.showModal();
    dialog.current?.querySelector("input")?.focus();
  }, []);
  return (
    <dialog ref={dialog} aria-labelledby={heading} onClose={onClose}>
      <header>
        <h2 id={heading} dir="auto">
          {title}
        </h2>
        <button className="round" aria-label="Close" onClick={() => dialog.current?.close()}>
          <Icon name="close" />
        </button>
      </header>
      {children}
    </dialog>
  );
}

interface FormProps {
  submit: string;
  /** Gets the trimmed value of each field. If it rejects, the form shows why and keeps them. */
  onSubmit: (field: (name: string) => string) => Promise<void> | void;
  children: ReactNode;
}

function Form({ submit, onSubmit, children }: FormProps): ReactElement {
  const [error, setError] = useState("");
  return (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        const data = new FormData(event.currentTarget);
        Promise.resolve(onSubmit((name) => (data.get(name) as string).trim())).catch((cause: unknown) =>
          setError(reasonOf(cause)),
        );
      }}
    >
      {children}
      {error && (
        <p className="error" role="alert">
          {error}
        </p>
      )}
      <button className="primary">{submit}</button>
    </form>
  );
}

function Field({ label, name, placeholder }: { label: string; name: string; placeholder: string }): ReactElement {
  return (
    <label>
      {label}
      <input {...{ name, placeholder }} required pattern=".*\S.*" dir="auto" autoComplete="off" autoCapitalize="none" />
    </label>
  );
}

export function NewConversationDialog({ user, onClose }: { user: string; onClose: () => void }): ReactElement {
  return (
    <Dialog title="New conversation" onClose={onClose}>
      <Form
        submit="Write to them"
        onSubmit={(field) => {
          location.hash = linkTo(`user:${field("peer")}`);
          onClose();
        }}
      >
        <Field label="User" name="peer" placeholder="erin" />
      </Form>
      <Form
        submit="Make the group"
        onSubmit={async (field) => {
          const members = field("members")
            .split(",")
            .map((name) => name.trim())
            .filter(Boolean);
          await post("groups", { name: field("name"), members: [...new Set([user, ...members])] });
          location.hash = linkTo(`group:${field("name")}`);
          onClose();
        }}
      >
        <Field label="Group name" name="name" placeholder="Weekend" />
        <Field label="Other members, separated by commas" name="members" placeholder="bob, carol" />
      </Form>
    </Dialog>
  );
}

export function SwitchUserDialog({ user, onClose }: { user: string; onClose: () => void }): ReactElement {
  const address = (name: string) => `?${new URLSearchParams({ user: name }).toString()}`;
  return (
    <Dialog title="Switch user" onClose={onClose}>
      <p className="hint">This server checks no password, so you can be anyone.</p>
      <p className="actions">
        {["alice", "bob", "carol", "dave"]
          .filter((name) => name !== user)
          .map((name) => (
            <a key={name} href={address(name)}>
              {name}
            </a>
          ))}
      </p>
      <Form submit="Switch" onSubmit={(field) => location.assign(address(field("user")))}>
        <Field label="Another user" name="user" placeholder="erin" />
      </Form>
    </Dialog>
  );
}
