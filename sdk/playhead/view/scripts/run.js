// Shows one run: its summary, its timeline, and the details of the selected node.
import { h } from "./dom.js";
import { envelopePane } from "./envelope.js";
import { address, counted, duration, moment, shortId } from "./format.js";
import { badge, blank, facts, notice, tagMarks } from "./marks.js";
import { signatureButton } from "./signature.js";
import { ask, isFile } from "./source.js";
import { timeline } from "./timeline.js";

export async function runView(remember, key, selector) {
  const run = await ask("run", key);
  const title = run.name || `Run ${shortId(run.id)}`;
  const head = h(
    "header.summary",
    h(
      ".title",
      h("h1", { title }, title),
      badge(run.status),
      run.replayed && badge("replay", "info"),
      tagMarks(run.tags),
      h("span.last"),
      run.standing && signatureButton(run),
    ),
    runFacts(run),
    runNotices(run),
  );
  if (!run.nodes.length) return { title, element: h("main.run", head, missingRunView(run)) };
  const pane = envelopePane();
  const { element, keys } = timeline(run, selector, (node) => {
    remember("run", key, node.selector);
    pane.show(run, node);
  });
  return { title, keys, element: h("main.run", head, h(".panes", element, pane.element)) };
}

/** Explains why a run has no nodes: it was erased, or tampered with. */
export function missingRunView({ status, problem }) {
  if (status === "erased") return blank("This run was erased", problem);
  const words = "What is stored is not what was signed, so none of it is shown.";
  return blank("This run was tampered with", words, problem && [h("br"), h("br"), problem]);
}

function runFacts(run) {
  const code = (text, most) => text && h("code", { title: text }, text.slice(0, most));
  const link = code(run.link, 12);
  return facts([
    ["Run", code(run.id, 32)],
    ["Started", moment(run.started)],
    ["Took", duration(run.took)],
    ["Nodes", run.count > 0 && run.count.toLocaleString("en")],
    ["Tokens", run.tokens > 0 && run.tokens.toLocaleString("en")],
    ["Digest", code(run.digest, 19)],
    ["Build", code(run.build, 19)],
    ["Linked to", link && (isFile ? link : h("a", { href: address("run", run.link) }, link))],
  ]);
}

function runNotices(run) {
  if (!run.nodes.length) return null;
  const stopped = run.unfinished.length ? ` It breaks off in ${run.unfinished.at(-1)}.` : "";
  return [
    run.status === "incomplete" &&
      notice("warn", `This run is incomplete: it is still going, or its end was lost.${stopped}`),
    run.gaps.length > 0 && notice("warn", `Part of this run is missing: ${run.gaps.join("; ")}`),
    run.foreign && notice("info", "Other instrumentation recorded this run, so it has no digest."),
    run.redacted.length > 0 &&
      notice("info", `Redacted by playhead collect: ${run.redacted.join(", ")}.`),
    run.withheld > 0 && notice("warn", `${counted(run.withheld, "node")} came without content.`),
  ];
}
