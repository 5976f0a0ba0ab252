import type { ReactElement } from "react";

const PATHS = {
  back: "M14.5 5.5 8 12l6.5 6.5",
  check: "m5.5 12.5 4 4 9-9.5",
  checks: "m2 12.5 4 4 9-9.5m-3.5 8.5 1 1 9-9.5",
  clock: "M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16Zm0 4v4l2.5 2",
  close: "m6.5 6.5 11 11m0-11-11 11",
  down: "M12 5v13m-5.5-5.5L12 18l5.5-5.5",
  more: "M5 11.4v1.2m7-1.2v1.2m7-1.2v1.2",
  muted: "M4 9.5v5h3.5L12 18.5v-13L7.5 9.5Zm12 0 5 5m0-5-5 5",
  pinned: "M9 4h6m-5 0v6l-3 4h10l-3-4V4m-2 10v6",
  plus: "M12 5v14M5 12h14",
  send: "M12 19V6m-6 5.5L12 5.5l6 6",
  warning: "M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16Zm0 4v4.5m0 3v.2",
};

/** A drawing. Without a label it is decoration, which a screen reader skips. */
export function Icon({ name, label }: { name: keyof typeof PATHS; label?: string }): ReactElement {
  return (
    <svg className={`icon ${name}`} viewBox="0 0 24 24" role={label && "img"} aria-label={label} aria-hidden={!label}>
      <path d={PATHS[name]} />
    </svg>
  );
}
