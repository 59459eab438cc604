// Shows the details of one node, in tabs.
import { conversationView } from "./conversation.js";
import { fill, fold, h, inBatches } from "./dom.js";
import { counted, duration } from "./format.js";
import { icon } from "./icons.js";
import { facts, kindMark, nodeBadges, notice } from "./marks.js";
import { entriesOf } from "./pool.js";
import { ask } from "./source.js";
import { anyValue, asJson, longText, valueTree } from "./values.js";

const SOURCES = {
  live: "This ran during the replay.",
  stale: "This is the recorded answer to another input.",
  override: "This answer was given with an override.",
  fault: "This outcome was injected as a fault.",
};
const TABS = { Overview: overviewTab, "Input and output": payloadTab, Attributes: attributesTab };

/** Builds the pane, with a `show(run, node)` method. The selected tab stays from node to node. */
export function envelopePane() {
  const element = h("section.envelope", { "aria-label": "Envelope", tabindex: 0 });
  let tab = "Overview";
  let wanted;

  async function show(run, node) {
    wanted = node;
    const found = await ask("node", run.key, node.id).catch((error) => error);
    if (wanted !== node) return;
    const head = h(
      "header.title",
      kindMark(node.kind),
      h("h2", node.selector),
      nodeBadges(node, run),
    );
    if (found instanceof Error) return fill(element, head, notice("bad", found.message));
    const body = h(".sections", { role: "tabpanel" });
    const tabs = Object.keys(TABS).map((name) =>
      h("button", { role: "tab", onclick: () => turnTo(name) }, name),
    );
    function turnTo(name) {
      tab = name;
      for (const each of tabs) each.setAttribute("aria-selected", each.textContent === name);
      fill(body, TABS[name](found, node));
    }
    turnTo(tab);
    const stated = entriesOf(found.facts).map(([name, value]) => [name, `${value}`]);
    const times = [["Took", duration(node.took)], ["Began at", node.start && duration(node.start)]];
    const known = [...times, ...stated, ["Called from", found.site]].filter(([, value]) => value);
    fill(element, head, facts(known), h("nav.tabs", { role: "tablist" }, tabs), body);
    element.scrollTop = 0;
  }

  return { element, show };
}

const section = (heading, ...content) => h("section", h("h3", heading), content);

function payload(heading, value, view) {
  async function copy({ target }) {
    const text = typeof value === "string" ? value : asJson(value);
    const copied = navigator.clipboard?.writeText(text).then(() => true, () => false);
    target.textContent = (await copied) ? "Copied" : "Not allowed";
  }
  const button = h("button.more.last", { onclick: copy }, "Copy");
  return section([heading, button], h(".card", view(value)));
}

function overviewTab(found, node) {
  const checks = found.remarks.filter((each) => each.kind === "check");
  const notes = found.remarks.filter((each) => each.kind === "note");
  const answered = found.output !== null || found.state === "returned";
  return [
    caveats(found, node),
    found.error && errorView(found.error),
    checks.length > 0 && checksView(checks),
    found.conversation
      ? conversationView(found.conversation)
      : !found.withheld && payload("Input", found.input, anyValue),
    found.chunks && chunksView(found.chunks),
    answered && !found.withheld && !found.chunks && !found.conversation?.answers.length &&
      payload("Output", found.output, anyValue),
    notes.length > 0 && section("Notes", inBatches(notes, 50, noteView)),
    found.entropy.length > 0 &&
      section("Clocks and random values", inBatches(found.entropy, 50, drawsView)),
  ];
}

function payloadTab(found, node) {
  return [
    caveats(found, node),
    payload("Input", found.input, valueTree),
    payload("Output", found.output, valueTree),
  ];
}

function attributesTab(found) {
  return payload("Attributes", found.attributes, valueTree);
}

function caveats(found, node) {
  return [
    node.source !== "recorded" && notice("info", SOURCES[node.source]),
    found.state === "open" && notice("warn", "This had not ended when the recording did."),
    found.withheld && notice("warn", "This was shipped without its content."),
    found.cut.length > 0 && notice("warn", `These break off: ${found.cut.join(", ")}.`),
  ];
}

function errorView({ type, message, traceback }) {
  return h(
    "section.notice.raised",
    { "data-tone": "bad" },
    h("strong", type),
    message && anyValue(message),
    traceback && fold("branch", "Traceback", () => h(".value", longText(`${traceback}`, 2e4))),
  );
}

function checksView(checks) {
  // However many there are, those that failed come first.
  const sorted = [...checks].sort((a, b) => Boolean(a.value) - Boolean(b.value));
  const line = ({ name, value, site }) =>
    h(
      ".check",
      { "data-tone": value ? "good" : "bad" },
      icon(value ? "passed" : "failed"),
      h("span", name),
      h("span.outcome", value ? "passed" : "failed"),
      h("span.muted.last", site),
    );
  return section("Checks", h(".card", inBatches(sorted, 50, line)));
}

function chunksView(chunks) {
  const sizes = chunks.map((each) => Math.abs(each.score)).filter(Number.isFinite);
  const highest = sizes.reduce((a, b) => Math.max(a, b), 1);
  const score = (value) => [
    h("span.meter.last", h("span", { style: { width: `${(100 * Math.abs(value)) / highest}%` } })),
    h("span.score", { title: `${value}` }, Number(Number(value).toPrecision(4))),
  ];
  const chunk = (each, index) =>
    h(
      "article.card.chunk",
      h("header", h("span.muted", index + 1), h("code", each.id), each.score != null && score(each.score)),
      h(".prose", longText(each.content ?? "", 800)),
    );
  return section(counted(chunks.length, "chunk"), inBatches(chunks, 50, chunk));
}

const noteView = ({ name, value, site }) =>
  h("article.card.note", h("header", h("strong", name), h("span.muted.last", site)), anyValue(value));

const drawsView = (draws) =>
  h(
    "article.card.draws",
    h("header", h("code", draws.source), h("span.muted.last", draws.function)),
    valueTree(draws.values.length === 1 ? draws.values[0] : draws.values),
  );
