// Shows two runs side by side, opened at their first difference.
import { causeView, differenceView } from "./cause.js";
import { fill, h } from "./dom.js";
import { envelopePane } from "./envelope.js";
import { address, moment, shortId } from "./format.js";
import { badge, blank, nodeBadges, nodeLabel, runName } from "./marks.js";
import { nextMatching, rowList } from "./rows.js";
import { missingRunView } from "./run.js";
import { signatureButton } from "./signature.js";
import { ask } from "./source.js";
import { treeOf } from "./tree.js";

const SIGNS = { same: "", changed: "≠", added: "+", dropped: "−" };

export async function comparisonView(remember, keyA, keyB, place) {
  const runs = await Promise.all([ask("run", keyA), ask("run", keyB)]);
  const title = runs.map((run) => shortId(run.id)).join(" and ");
  const head = h("header.summary", h(".sides", runs.map(sideTitle)));
  const gone = runs.find((run) => !run.nodes.length);
  const diff = gone ? null : await ask("diff", keyA, keyB);
  if (gone || diff.problem) {
    const why = gone ? missingRunView(gone) : blank("These runs cannot be compared", diff.problem);
    return { title, element: h("main.run", head, why) };
  }

  const trees = runs.map((run) => new Map(treeOf(run).map((each) => [each.node.selector, each])));
  const pairs = diff.pairs.map((pair, index) => ({
    ...pair,
    index,
    branches: [trees[0].get(pair.a), trees[1].get(pair.b)],
  }));
  const detail = h("section.detail");
  const panes = runs.map(envelopePane);
  const list = rowList({ role: "listbox", label: "Aligned nodes", draw, onChoose });

  function draw({ branches, status, index }) {
    const [a, b] = branches.map((branch, side) =>
      branch
        ? h(
            ".who",
            { style: { "--depth": branch.depth }, title: `${branch.node.selector} ${branch.node.hint}` },
            nodeLabel(branch.node),
            h("span.hint", branch.node.hint),
            nodeBadges(branch.node, runs[side]),
          )
        : h(".who.missing"),
    );
    const stated = { role: "option", "data-status": status, "data-first": index === diff.first };
    return h(".row", stated, a, h("span.sign", { title: status }, SIGNS[status]), b);
  }

  function onChoose({ branches, differences, status, index }) {
    remember("diff", keyA, keyB, index);
    const sides = branches.map((branch, side) => {
      if (branch) panes[side].show(runs[side], branch.node);
      const shown = branch ? panes[side].element : blank("No such call", "Only the other run made it.");
      return h(".column", h("span.side", "AB"[side]), shown);
    });
    const heading = [index === diff.first ? "First difference" : "This node", badge(status)];
    fill(detail, h(".differences", h("h3", heading), differences.map(differenceView)), h(".sides", sides));
    detail.scrollTop = 0;
  }

  const differs = (pair) => pair.status !== "same";
  const jump = (by) => () => list.choose(nextMatching(pairs, list.chosen(), by, differs));
  const keys = { ...list.keys, n: jump(1), p: jump(-1) };
  list.show(pairs);
  list.choose(pairs[place] ?? pairs[diff.first ?? 0]);
  head.append(causeView(diff, () => list.choose(pairs[diff.first])));
  const differing = pairs.filter(differs).length;
  const aligned = h(
    "section.timeline",
    h(
      ".toolbar",
      h("a", { href: address("diff", keyB, keyA) }, "Swap A and B"),
      differing > 0 &&
        h("button.last", { onclick: keys.n }, `Next difference (${differing})`, h("kbd", "n")),
    ),
    h(".heading", h("span", "Run A"), h("span"), h("span", "Run B")),
    list.element,
  );
  return { title, keys, element: h("main.run.comparison", head, h(".panes", aligned, detail)) };
}

function sideTitle(run, side) {
  return h(
    "div",
    h(
      ".title",
      h("span.side", "AB"[side]),
      h("h1", h("a", { href: address("run", run.key) }, runName(run))),
      badge(run.status),
      run.standing && signatureButton(run),
    ),
    h("p.muted", h("code", shortId(run.id)), run.started > 0 && ` · ${moment(run.started)}`),
  );
}
