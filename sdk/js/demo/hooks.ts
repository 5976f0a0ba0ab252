import { type Dispatch, type SetStateAction, useEffect, useRef, useState } from "react";

/** A state that outlasts a reload and a visit to another conversation, such as the text in a box. */
export function useKept<T>(key: string, initial: T): [T, Dispatch<SetStateAction<T>>] {
  const [value, setValue] = useState(() => (JSON.parse(sessionStorage.getItem(key) ?? "null") as T | null) ?? initial);
  useEffect(() => {
    try {
      sessionStorage.setItem(key, JSON.stringify(value ?? null));
    } catch {
      sessionStorage.removeItem(key); // It is too large, and only this page keeps it.
    }
  }, [key, value]);
  return [value, setValue];
}

/** When `state` changes and that has removed the element with the focus, moves the focus to the first match in view. */
export function useFocusRescue(state: unknown, selector: string): void {
  const previous = useRef(state);
  useEffect(() => {
    if (previous.current !== state && document.activeElement === document.body) {
      Array.from(document.querySelectorAll<HTMLElement>(selector))
        .find(({ offsetParent }) => offsetParent)
        ?.focus();
    }
    previous.current = state;
  }, [state, selector]);
}
