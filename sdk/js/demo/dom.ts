// Text reaches the page only as textContent. The Content-Security-Policy forbids every way that would parse it.

export function find(root: ParentNode, selector: string): HTMLElement;
export function find<E extends Element>(root: ParentNode, selector: string, type: new () => E): E;
export function find(root: ParentNode, selector: string, type: new () => Element = HTMLElement): Element {
  const element = root.querySelector(selector);
  if (!(element instanceof type)) throw new Error(`the page has no ${selector}`);
  return element;
}

/** Copies a template, and sets the text of the elements that the selectors name. */
export function render(template: string, texts: Record<string, string> = {}): DocumentFragment {
  const copy = document.importNode(find(document, `template#${template}`, HTMLTemplateElement).content, true);
  for (const [selector, text] of Object.entries(texts)) find(copy, selector).textContent = text;
  return copy;
}

export const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
