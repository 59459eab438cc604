// Arranges a run's nodes in tree order, as branches that have a parent, children and a depth.

export function treeOf(run) {
  const branches = new Map(run.nodes.map((node) => [node.id, { node, children: [], depth: 0 }]));
  const roots = [];
  for (const branch of branches.values()) {
    branch.parent = branches.get(branch.node.parent);
    (branch.parent?.children ?? roots).push(branch);
  }
  const ordered = [];
  for (const pending = roots.reverse(); pending.length; ) {
    const branch = pending.pop();
    branch.depth = branch.parent ? branch.parent.depth + 1 : 0;
    ordered.push(branch);
    for (let index = branch.children.length; index--; ) pending.push(branch.children[index]);
  }
  return ordered;
}

/** Returns the branches that are not under a collapsed one. */
export function unfolded(tree) {
  let hiddenBelow = Infinity;
  return tree.filter((branch) => {
    if (branch.depth > hiddenBelow) return false;
    hiddenBelow = branch.closed ? branch.depth : Infinity;
    return true;
  });
}

/** Returns the branches for which `fits` is true, and their ancestors. */
export function pruned(tree, fits) {
  const kept = new Set();
  for (let branch of tree.filter(fits)) {
    for (; branch && !kept.has(branch); branch = branch.parent) kept.add(branch);
  }
  return tree.filter((branch) => kept.has(branch));
}
