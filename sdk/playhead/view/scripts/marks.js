// The badges, labels and notices that every view shares.
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { entriesOf } from "./pool.js";
import { oneLine } from "./values.js";

const TONES = {
  ok: "good", error: "bad", tampered: "bad", "failed check": "bad", fault: "bad",
  incomplete: "warn", unfinished: "warn", cancelled: "warn", partial: "warn", cut: "warn",
  stale: "warn", changed: "warn", added: "good", dropped: "bad", live: "info", override: "accent",
};

export const badge = (word, tone = TONES[word]) => h("span.badge", { "data-tone": tone }, word);
export const kindMark = (kind) => h("span.kind", { "data-kind": kind, title: kind }, icon(kind));

export const tagText = ([name, value]) =>
  `${name}=${typeof value === "string" ? value : oneLine(value)}`;
export const tagMarks = (tags) => entriesOf(tags).map((tag) => h("span.tag", tagText(tag)));

/** Returns badges for a node's flags and, in the result of a replay, for its source. */
export const nodeBadges = (node, run) =>
  [...node.flags, ...(run.sourced ? [node.source] : [])].map((word) => badge(word));

/** Labels `tool:refund#2` as `refund #2`, and `llm#3` as `chat #3`. */
export function nodeLabel(node) {
  const number = node.selector.match(/#\d+$/)?.[0];
  const named = node.selector.includes(":");
  return [
    kindMark(node.kind),
    h("span.name", node.name),
    !(named && number === "#1") && h("span.number", number),
  ];
}

export const runName = (run) => run.name || (run.status === "erased" ? "Erased run" : "No name");

export const notice = (tone, ...words) => h(".notice", { "data-tone": tone }, words);

export const blank = (heading, ...words) => h(".blank", h("h2", heading), h("p", words));

export const facts = (pairs) =>
  h("dl.facts", pairs.map(([name, value]) => value && h("div", h("dt", name), h("dd", value))));
