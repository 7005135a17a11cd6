// Small elements that every part of the page uses.

export const $ = (selector) => document.querySelector(selector);
export const number = (value) => value.toLocaleString("en");
export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;
export const hash = (values) => "#" + String(new URLSearchParams(values)).replaceAll("%2F", "/");
export const isConfirmation = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey);
export const isNarrow = () => matchMedia("(max-width: 900px)").matches;
export const keyOf = (id) => id.slice(id.indexOf("/") + 1);

/** Strings become text, never markup. Empty children are left out. */
export function h(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

/** Calls `moveFocus` once `drawing` is done, unless the reader has put the focus somewhere meanwhile. */
export async function focusAfter(drawing, moveFocus) {
  const before = document.activeElement;
  await drawing;
  const now = document.activeElement;
  const isRedrawnLink = before.href && before.href === now.href;
  if (isRedrawnLink || [before, document.body, $("#detail")].includes(now)) moveFocus();
}

/** Of an answer that comes late, tells whether no newer question has been asked since. */
export function turns() {
  let latest = 0;
  return () => {
    const own = ++latest;
    return () => own === latest;
  };
}
