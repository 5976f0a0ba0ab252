import type { ReactElement } from "react";

const COLOURS = 6;

/** A name's first letter, on a colour that is always the same for it. A group's is square. */
export function Avatar({ name, square, online }: { name: string; square?: boolean; online?: boolean }): ReactElement {
  const letter = name.codePointAt(0) ?? 0x3f;
  return (
    <span
      className="avatar"
      data-colour={(letter + 5) % COLOURS}
      data-square={square}
      data-online={online}
      aria-hidden="true"
    >
      {new Intl.Segmenter().segment(name).containing(0)?.segment.toUpperCase()}
    </span>
  );
}
