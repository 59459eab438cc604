// The list of runs, with a search, and a way to pick two for comparing.
import { fill, h, inBatches } from "./dom.js";
import { address, counted, duration, moment, shortId } from "./format.js";
import { badge, blank, notice, runName, tagMarks, tagText } from "./marks.js";
import { entriesOf } from "./pool.js";
import { signatureReport } from "./signature.js";
import { ask, isFile } from "./source.js";

// Kept while another view is open, so that the list comes back as it was left.
const listState = { search: "", limit: 1000, inside: null };

export async function runsView() {
  let found = await (isFile ? ask("runs") : ask("runs", listState.limit));
  let picked = [];
  const [table, tally, reports] = [h(".table"), h("span.muted.tally"), h(".reports")];
  const search = h("input", {
    type: "search",
    placeholder: "Search by name, id, status or tag",
    "aria-label": "Search runs",
    oninput() {
      listState.inside = null;
      refresh();
    },
    onkeydown: (event) => event.key === "Enter" && table.querySelector("a, button")?.click(),
  });
  search.value = listState.search;
  const compare = h(
    "button.primary",
    { disabled: "", title: "Tick two runs", onclick: openComparison },
    "Compare",
  );

  function openComparison() {
    const [a, b] = [...picked].sort((one, other) => one.started - other.started);
    location.hash = address("diff", a.key, b.key);
  }

  function pick(run, ticked) {
    picked = [...picked.filter((each) => each.key !== run.key), ...(ticked ? [run] : [])].slice(-2);
    for (const box of table.querySelectorAll("input")) {
      box.checked = picked.some((each) => each.key === box.value);
    }
    compare.disabled = picked.length < 2;
  }

  function runRow(run) {
    const box = h("input", {
      type: "checkbox",
      value: run.key,
      "aria-label": `Compare ${shortId(run.id)}`,
      disabled: ["erased", "tampered"].includes(run.status) ? "" : null,
      onchange: () => pick(run, box.checked),
    });
    box.checked = picked.some((each) => each.key === run.key);
    return h(
      ".line.listed",
      h("label", box),
      h("span.what", h("a", { href: address("run", run.key) }, runName(run)), tagMarks(run.tags)),
      h("span", badge(run.status)),
      h("code.muted.wide", shortId(run.id)),
      h("span.figure.wide", run.count > 0 && run.count.toLocaleString("en")),
      h("span.figure", duration(run.took)),
      h("span.figure.muted.wide", moment(run.started)),
    );
  }

  function refresh() {
    const wanted = (listState.search = search.value).toLowerCase().split(/\s+/).filter(Boolean);
    if (listState.inside) return showFoundInside(listState.inside);
    const shown = found.runs.filter((run) => wanted.every((word) => runMatches(run, word)));
    const deeper = wanted.length > 0 && found.inLogs &&
      h("button.more", { onclick: searchInside }, "Search prompts and results");
    const all = `${found.more ? "the newest " : ""}${counted(found.runs.length, "run")}`;
    fill(
      tally,
      wanted.length || found.more ? `${shown.length.toLocaleString("en")} of ${all}` : all,
      found.more && h("button.more", { onclick: loadOlder }, "Load older runs"),
      shown.length > 0 && deeper,
    );
    if (shown.length) fill(table, tableHeading(), inBatches(shown, 200, runRow));
    else if (found.runs.length) fill(table, blank("No run matches", `The search covers ${all}.`, deeper));
    else fill(table, blank("No runs yet", "Record one with ", h("code", "playhead record -- python app.py"), "."));
  }

  function showFoundInside({ runs, more }) {
    fill(tally, `${more ? "The newest " : ""}${counted(runs.length, "run")} with this text`);
    if (runs.length) fill(table, tableHeading(), inBatches(runs, 200, runRow));
    else fill(table, blank("No run has this text"));
  }

  async function searchInside() {
    const text = search.value;
    fill(table, blank("Reading every run…"));
    // Without the `=`, a browser would treat a search for `..` as a path segment.
    const inside = await ask("search", `=${text.trim()}`).catch((error) => error);
    if (search.value !== text) return;
    if (inside instanceof Error) fill(table, blank("The search failed", inside.message));
    else showFoundInside((listState.inside = inside));
  }

  async function loadOlder() {
    listState.limit *= 5;
    try {
      found = await ask("runs", listState.limit);
      refresh();
    } catch (error) {
      fill(reports, notice("bad", error.message));
    }
  }

  async function verify() {
    fill(reports, notice("info", "Checking every entry…"));
    const shown = (each) => h(".card", signatureReport(each));
    fill(reports, await ask("verify").then((all) => all.map(shown), (error) => notice("bad", error.message)));
  }

  function focusRun(by) {
    const links = [...table.querySelectorAll("a")];
    links[Math.max(links.indexOf(document.activeElement) + by, 0)]?.focus();
  }

  refresh();
  const [down, up] = [() => focusRun(1), () => focusRun(-1)];
  const element = h(
    "main.runs",
    h(".title", h("h1", "Runs"), h("code.muted", found.where.join(", "))),
    h(
      ".toolbar",
      search,
      tally,
      h("span.last"),
      found.inLogs && h("button", { onclick: verify }, "Verify the log"),
      found.runs.length > 1 && compare,
    ),
    reports,
    table,
  );
  return { title: "Runs", element, keys: { j: down, k: up, ArrowDown: down, ArrowUp: up } };
}

/** Tests a run against a search word. One with `=` must be a whole tag: `task=1` is not `task=12`. */
function runMatches(run, word) {
  const tags = entriesOf(run.tags).map((tag) => tagText(tag).toLowerCase());
  const texts = [run.name.toLowerCase(), run.status, ...(/.=./.test(word) ? [] : tags)];
  return run.id.startsWith(word) || tags.includes(word) || texts.some((x) => x.includes(word));
}

const tableHeading = () =>
  h(
    ".line.heading",
    h("span"),
    h("span", "Name"),
    h("span", "Status"),
    h("span.wide", "Run"),
    h("span.figure.wide", "Nodes"),
    h("span.figure", "Took"),
    h("span.figure.wide", "Started"),
  );
