// The entry point: shows the view that the URL's hash names, and passes key presses to it.
import { comparisonView } from "./comparison.js";
import { h, visible } from "./dom.js";
import { address } from "./format.js";
import { shortcuts, switchTheme, topBar } from "./frame.js";
import { blank } from "./marks.js";
import { runView } from "./run.js";
import { runsView } from "./runs.js";
import { openingRoute } from "./source.js";

const VIEWS = new Map([["runs", runsView], ["run", runView], ["diff", comparisonView]]);
const SCROLLING = ["PageUp", "PageDown", "Home", "End"];
const EVERYWHERE = {
  "/": () => document.querySelector("input[type=search]")?.select(),
  "?": () => shortcuts.togglePopover(),
  r: () => { location.hash = "runs"; },
  t: switchTheme,
};

let current = { element: h("main") };
let visits = 0;

function present(view) {
  current.element.replaceWith(view.element);
  current = view;
  document.title = visible(`${view.title} · Playhead`);
  view.element.querySelector(".rows")?.focus();
}

async function visit() {
  const mine = ++visits;
  let pending;
  // Saves the selection in the URL, debounced: browsers refuse an update for each key repeat.
  const remember = (...parts) => {
    clearTimeout(pending);
    const from = location.hash;
    const stays = () => mine === visits && location.hash === from;
    pending = setTimeout(() => stays() && history.replaceState(null, "", address(...parts)), 150);
  };
  present({ title: "Loading", element: h("main.loading", blank("Loading…")) });
  let view;
  try {
    const [name, ...parts] = (location.hash.slice(1) || openingRoute).split("/");
    view = await (VIEWS.get(name) ?? runsView)(remember, ...parts.map(decodeURIComponent));
  } catch (error) {
    view = { title: "Error", element: h("main", blank("This cannot be shown", error.message)) };
  }
  if (mine === visits) present(view);
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches("input[type=search]")) {
    if (!["Escape", "ArrowDown"].includes(event.key)) return;
    event.target.blur();
  }
  if (event.target.closest(".envelope") && SCROLLING.includes(event.key)) return;
  const act = current.keys?.[event.key] ?? EVERYWHERE[event.key];
  if (act) {
    event.preventDefault();
    act();
  }
}

document.body.append(topBar(openingRoute), current.element);
addEventListener("hashchange", visit);
addEventListener("keydown", onKey);
visit();
