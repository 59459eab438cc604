// Shows a run's nodes as a tree, with a bar for the time of each node.
import { fill, h } from "./dom.js";
import { counted, duration } from "./format.js";
import { icon } from "./icons.js";
import { nodeBadges, nodeLabel } from "./marks.js";
import { nextMatching, rowList } from "./rows.js";
import { pruned, treeOf, unfolded } from "./tree.js";

const PROBLEMS = ["error", "failed check", "unfinished", "cancelled"];
const hasProblem = ({ node }) => node.flags.some((flag) => PROBLEMS.includes(flag));

export function timeline(run, selector, onChoose) {
  const tree = treeOf(run);
  const length = run.nodes.reduce((most, node) => Math.max(most, node.start + node.length), 1);
  const share = (micros) => `${(100 * micros) / length}%`;
  const list = rowList({
    role: "tree",
    label: "Nodes",
    draw,
    onChoose: (branch) => onChoose(branch.node),
  });
  const tally = h("span.muted");
  const filter = h("input", {
    type: "search",
    placeholder: "Filter nodes",
    "aria-label": "Filter nodes",
    oninput: refresh,
    onkeydown: (event) => event.key === "Enter" && list.choose(next(1, matcher())),
  });

  function draw(branch) {
    const { node, depth, children, closed } = branch;
    const open = children.length ? !closed : null;
    const toggle = () => setClosed(branch, !closed);
    const width = share(node.length ?? length - node.start);
    return h(
      ".row",
      { role: "treeitem", "aria-level": depth + 1, "aria-expanded": open, "data-kind": node.kind },
      h(
        ".who",
        { style: { "--depth": depth }, title: `${node.selector} ${node.hint}` },
        children.length ? h("span.twist", { onclick: toggle }, icon("chevron")) : h("span.twist"),
        nodeLabel(node),
        h("span.hint", node.hint),
        nodeBadges(node, run),
      ),
      h("span.took", duration(node.took)),
      h(".track", h("span.bar", { style: { left: share(node.start), width }, "data-flags": node.flags })),
    );
  }

  function matcher() {
    const wanted = filter.value.toLowerCase().split(/\s+/);
    return ({ node }) => {
      const text = [node.selector, node.name, node.hint, node.source, node.flags].join(" ");
      return wanted.every((word) => text.toLowerCase().includes(word));
    };
  }

  function refresh() {
    const fits = filter.value.trim() && matcher();
    fill(tally, fits && `${tree.filter(fits).length} of ${counted(tree.length, "node")}`);
    list.show(unfolded(fits ? pruned(tree, fits) : tree));
  }

  function setClosed(branch, closed) {
    branch.closed = closed;
    refresh();
  }

  /** Returns the next node that `fits`, after expanding its ancestors. */
  function next(by, fits) {
    const found = nextMatching(tree, list.chosen(), by, fits);
    if (found && !matcher()(found)) filter.value = "";
    for (let above = found?.parent; above; above = above.parent) above.closed = false;
    refresh();
    return found;
  }

  const keys = {
    ...list.keys,
    n: () => list.choose(next(1, hasProblem)),
    p: () => list.choose(next(-1, hasProblem)),
    ArrowLeft() {
      const branch = list.chosen();
      if (branch.children.length && !branch.closed) setClosed(branch, true);
      else list.choose(branch.parent);
    },
    ArrowRight() {
      const branch = list.chosen();
      if (branch.closed) setClosed(branch, false);
      else if (!filter.value) list.choose(branch.children[0]);
    },
  };

  refresh();
  list.choose(tree.find((branch) => branch.node.selector === selector) ?? tree[0]);
  const problems = tree.filter(hasProblem).length;
  const ticks = [0, length / 2, length].map((micros) => h("span", micros ? duration(micros) : "0"));
  const element = h(
    "section.timeline",
    h(
      ".toolbar",
      filter,
      tally,
      problems > 0 &&
        h("button.last", { onclick: keys.n }, `Next problem (${problems})`, h("kbd", "n")),
    ),
    h(".heading", h("span", "Node"), h("span.took", "Took"), h(".ticks", ticks)),
    list.element,
  );
  return { element, keys };
}
