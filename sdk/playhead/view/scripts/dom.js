// Builds DOM elements. Every string becomes a text node, so recorded text is never parsed as HTML.

const UNSEEN = /\r(?!\n)|[\0-\x08\v\f\x0e-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]/gu;

/** Escapes control characters, which would otherwise hide, or reorder the text around them. */
export function visible(text) {
  return String(text).replace(UNSEEN, (found) => {
    const code = found.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
}

/** Builds an element, as in `h("a.button", { href }, "Open")`. The attributes are optional. */
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style") for (const each in value) element.style.setProperty(each, value[each]);
    else if (value != null) element.setAttribute(key, visible(value));
  }
  return fill(element, children);
}

/** Replaces the children. Null, false and empty text are left out, and lists are flattened. */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child == null || child === false || child === "") continue;
    element.append(child instanceof Node ? child : visible(child));
  }
  return element;
}

/** Builds a `details` element that calls `make()` for its content when it is first opened. */
export function fold(name, summary, make, open = false) {
  const details = h(`details.${name}`, h("summary", summary));
  const show = () => details.children.length === 1 && details.append(h(".folded", make()));
  details.addEventListener("toggle", show);
  if (open) {
    details.open = true;
    show();
  }
  return details;
}

/** Renders the first `size` items with `make`, and a button that renders the next batch. */
export function inBatches(items, size, make, from = 0) {
  const shown = items.slice(from, from + size).map((item, index) => make(item, from + index));
  const left = items.length - from - size;
  const more = (event) => event.target.replaceWith(...inBatches(items, size, make, from + size));
  if (left > 0) shown.push(h("button.more", { onclick: more }, `Show more (${left} left)`));
  return shown;
}
