// Shows why two runs differ: the cause, its evidence, and the words that changed.
import { fold, h } from "./dom.js";
import { counted } from "./format.js";

export function causeView(diff, goToFirst) {
  const lines = (items) => h("ul", items.map((item) => h("li", item)));
  const heading = diff.cause
    ? [
        h("span.cause", diff.cause),
        "They first differ at",
        h("button.more", { onclick: goToFirst }, h("code", diff.selector)),
        diff.followed.length > 0 && h("span.muted", `${counted(diff.followed.length, "later node")} changed too`),
      ]
    : "No difference that matters";
  return h(
    ".notice.finding",
    { "data-tone": diff.cause || diff.warnings.length ? "warn" : "good" },
    h("h2", heading),
    lines([
      ...diff.evidence,
      ...(diff.parting ? [partingText(diff.parting)] : []),
      ...diff.doubts.map(({ cause, reason }) => [h("strong", `It could also be ${cause}. `), reason]),
      ...diff.warnings,
    ]),
    diff.harmless.length > 0 && fold("branch", "Without effect", () => lines(diff.harmless)),
  );
}

function partingText({ position, a, b }) {
  const chance = (logprob) => `${(100 * Math.exp(logprob)).toPrecision(3)}%`;
  const choice = (side, { token, logprob, other_logprob }) => [
    ` ${side} got `,
    h("code", JSON.stringify(token)),
    ` at ${chance(logprob)}`,
    other_logprob === null ? "." : `, where the other had ${chance(other_logprob)}.`,
  ];
  return [`The answers part at token ${position}.`, choice("A", a), choice("B", b)];
}

export function differenceView({ path, a, b }) {
  const side = (name, text, marks, tag) =>
    h(
      ".words",
      h("span.side", name),
      h("span", text.split(marks).map((piece, index) => (index % 2 ? h(tag, piece) : piece))),
    );
  return h(
    "article.card.difference",
    h("header", h("code", path)),
    side("A", a, /\[-(.*?)-\]/s, "del"),
    side("B", b, /\{\+(.*?)\+\}/s, "ins"),
  );
}
