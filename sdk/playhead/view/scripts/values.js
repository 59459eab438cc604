// Shows recorded values as collapsible trees, which are rendered as they are opened.
import { fold, h, inBatches } from "./dom.js";
import { Numeral, entriesOf, isObject } from "./pool.js";

const LONGEST_TEXT = 2000;
const OPEN_BUDGET = 60;

const membersOf = (value) =>
  Array.isArray(value) ? value.map((item, index) => [index, item]) : entriesOf(value);
const isContainer = (value) => Array.isArray(value) || isObject(value);

export function asJson(value, indent = "") {
  if (!isContainer(value)) return value instanceof Numeral ? `${value}` : JSON.stringify(value);
  const [open, close] = isObject(value) ? "{}" : "[]";
  const inner = `${indent}  `;
  const lines = membersOf(value).map(
    ([key, item]) => `${inner}${open === "{" ? `${JSON.stringify(key)}: ` : ""}${asJson(item, inner)}`,
  );
  return lines.length ? `${open}\n${lines.join(",\n")}\n${indent}${close}` : open + close;
}

export function oneLine(value, room = 90) {
  if (typeof value === "string") {
    return JSON.stringify(value.length > room ? `${value.slice(0, Math.max(room, 8))}…` : value);
  }
  if (!isContainer(value)) return `${value}`;
  let text = "";
  for (const [key, item] of membersOf(value)) {
    if (text) text += ", ";
    if (text.length >= room) {
      text += "…";
      break;
    }
    if (isObject(value)) text += `${key}: `;
    text += oneLine(item, room - text.length - 1);
  }
  return isObject(value) ? `{${text}}` : `[${text}]`;
}

/** Renders a text. If it is long, its end is hidden behind a button. */
export function longText(text, longest = LONGEST_TEXT) {
  if (text.length <= longest * 1.2) return text;
  const cut = longest - /[\ud800-\udbff]/.test(text[longest - 1]);
  const more = (event) => event.target.replaceWith(h("span", longText(text.slice(cut), 2e5)));
  const left = (text.length - cut).toLocaleString("en");
  return [text.slice(0, cut), h("button.more", { onclick: more }, `Show ${left} more characters`)];
}

export function valueTree(value) {
  const budget = { left: OPEN_BUDGET };
  return h(".value", membersOf(value).length ? memberLines(value, budget) : leaf(value));
}

function memberLines(container, budget) {
  const members = membersOf(container);
  budget.left -= members.length;
  return inBatches(members, 100, ([key, value]) => {
    const label = h(typeof key === "number" ? "span.index" : "span.key", `${key}:`);
    const size = membersOf(value).length;
    if (!size) return h(".member", label, " ", leaf(value));
    const summary = [label, " ", h("span.glimpse", oneLine(value))];
    return fold("branch", summary, () => memberLines(value, budget), size <= budget.left);
  });
}

function leaf(value) {
  if (typeof value === "string") return h("span.string", '"', longText(value), '"');
  return h(isContainer(value) || value == null ? "span.nothing" : "span.scalar", oneLine(value));
}

/** Renders a text as prose, and anything else as a tree. */
export const anyValue = (value, longest) =>
  typeof value === "string" && value ? h(".prose", longText(value, longest)) : valueTree(value);
