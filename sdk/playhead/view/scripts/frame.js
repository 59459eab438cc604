// The bar above every view, with the theme switch and the list of keyboard shortcuts.
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { isFile } from "./source.js";

const SHORTCUTS = [
  [["↓", "j"], "Next node or run"],
  [["↑", "k"], "Previous node or run"],
  [["←", "→"], "Close or open a branch"],
  [["Home", "End"], "First or last node"],
  [["n", "p"], "Next or previous problem, or difference"],
  [["/"], "Search"],
  [["r"], "The list of runs"],
  [["t"], "Light or dark"],
  [["?"], "These keys"],
];

export const shortcuts = h(
  ".popover.shortcuts",
  { popover: "auto" },
  h("h2", "Keys"),
  SHORTCUTS.map(([keys, does]) => h("p", h("span", keys.map((key) => h("kbd", key))), does)),
);

export function switchTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
}

export function topBar(opening) {
  const named = (label) => ({ "aria-label": label, title: label });
  const help = h("button.plain.wide", named("Keys"), icon("keys"));
  help.popoverTargetElement = shortcuts;
  return h(
    "nav.top",
    h("a.brand", { href: "#runs" }, icon("playhead"), "Playhead"),
    h("a", { href: "#runs" }, "Runs"),
    opening.startsWith("diff/") && h("a", { href: `#${opening}` }, "Comparison"),
    h("span.muted.last", isFile && "Saved copy"),
    help,
    h("button.plain", { ...named("Light or dark"), onclick: switchTheme }, icon("theme")),
    shortcuts,
  );
}
