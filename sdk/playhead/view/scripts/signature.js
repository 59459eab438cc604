// Shows what was verified about a run's signature (its `standing`), and what was not.
import { h } from "./dom.js";
import { moment } from "./format.js";
import { icon } from "./icons.js";
import { isFile } from "./source.js";

const VERDICTS = {
  verified: ["good", "Signature verified", "It is as a trusted key signed it."],
  untrusted: [
    "warn",
    "Untrusted signer",
    "The signature fits, but the key is not trusted. Get the verifier key from its owner, and " +
      "pass it with `--key` or list it in `playhead.keys`.",
  ],
  revoked: ["bad", "Revoked signer", "The signer's key is revoked, so anyone may have signed this."],
  unsigned: ["warn", "Unsigned", "Span files and the results of replays have no signature."],
  tampered: ["bad", "Tampered", "It is not as it was signed. Restore it from a copy."],
};

// A derived recording is never styled as verified, because it is not a run that happened.
function verdictText({ verdict, derived }) {
  const [tone, title, meaning] = VERDICTS[verdict];
  if (!derived) return [tone, title, meaning];
  return [
    tone === "good" ? "warn" : tone,
    `Derived recording: ${title.toLowerCase()}`,
    `It was made from another recording, and is not a run that happened. ${meaning}`,
  ];
}

const withCode = (text) => text.split("`").map((piece, at) => (at % 2 ? h("code", piece) : piece));

export function signatureButton({ standing, checked }) {
  const [tone, title] = verdictText(standing);
  const when = isFile
    ? `As checked when this file was made, ${moment(checked)}, with its maker's keys. This file ` +
      "is not signed, and checks nothing itself. For proof, ask for a bundle: `playhead export`."
    : `Checked when the run was opened, ${moment(checked)}.`;
  const report = h(".popover", { popover: "auto" }, signatureReport(standing), h("p.muted", withCode(when)));
  const button = h(
    "button.standing",
    { "data-tone": tone },
    icon(tone === "good" ? "verified" : "doubted"),
    title,
    isFile && standing.verdict !== "unsigned" && h("small", "as checked when this file was made"),
  );
  button.popoverTargetElement = report;
  return [button, report];
}

export function signatureReport({ verdict, signers, steps, proven, not_proven, where, derived }) {
  const [tone, title, meaning] = verdictText({ verdict, derived });
  const listed = (heading, items) =>
    items.length > 0 && [h("h3", heading), h("ul", items.map((item) => h("li", withCode(item))))];
  const step = ({ name, ok, detail }) =>
    h(".check", { "data-tone": ok ? "good" : "bad" }, icon(ok ? "passed" : "failed"), name, h("span.muted", detail));
  return h(
    ".report",
    h("h2", { "data-tone": tone }, icon(tone === "good" ? "verified" : "doubted"), title),
    where && h("code", where),
    h("p", withCode(meaning)),
    steps.map(step),
    listed("Proven", proven),
    listed("Not proven", not_proven),
    signers.length > 0 && [h("h3", "Signed by"), signers.map((key) => h("code", key))],
  );
}
