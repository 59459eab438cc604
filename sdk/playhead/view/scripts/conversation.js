// Shows a model call as a conversation: the messages that it was given, and its answer.
import { fold, h, inBatches } from "./dom.js";
import { counted } from "./format.js";
import { badge, kindMark } from "./marks.js";
import { listOf } from "./pool.js";
import { anyValue, longText, valueTree } from "./values.js";

const LONGEST_PROMPT = 700;
const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

export function conversationView({ asked, answers, tools }) {
  const toolNames = new Map();
  for (const part of [...asked, ...answers].flatMap((each) => listOf(each.parts))) {
    if (part?.type === "tool_call" && part.id) toolNames.set(part.id, part.name);
  }
  const show = (message) => messageView(message, toolNames, LONGEST_PROMPT);
  // What is new in this call begins at the model's previous answer.
  const previous = asked.findLastIndex((message) => message.role === "assistant");
  const earlier = asked.slice(0, Math.max(previous, asked.length - 12, 0));
  const offered = `${counted(tools.length, "tool")} offered`;
  return h(
    ".conversation",
    tools.length > 0 && fold("aside", offered, () => inBatches(tools, 100, toolView)),
    earlier.length > 0 &&
      fold("aside", counted(earlier.length, "earlier message"), () => inBatches(earlier, 100, show)),
    asked.slice(earlier.length).map(show),
    answers.length > 0 && h("h3.divider", answers.length > 1 ? "Answers" : "Answer"),
    answers.map((message) => messageView(message, toolNames)),
  );
}

const toolView = (tool) =>
  fold("branch", [h("code", tool.name), " ", h("span.glimpse", tool.description)], () =>
    valueTree(tool),
  );

function messageView(message, toolNames, longest) {
  return h(
    "article.message",
    { "data-role": message.role },
    h(
      "header",
      h("span.role", message.role),
      message.name && h("span.muted", message.name),
      message.finish_reason && h("span.muted.last", `finish: ${message.finish_reason}`),
    ),
    listOf(message.parts).map((part) => partView(part, toolNames, longest)),
  );
}

function partView(part, toolNames, longest) {
  const id = part?.id && h("span.muted.last", part.id);
  switch (part?.type) {
    case "text":
      return anyValue(part.content, longest);
    case "reasoning":
      return h(".reasoning", h("span.label", "Reasoning"), anyValue(part.content));
    case "tool_call":
      return h(
        ".call",
        h("header", kindMark("tool"), h("code", part.name), part.server && badge("provider's"), id),
        part.arguments !== undefined && valueTree(part.arguments),
      );
    case "tool_call_response":
      return h(
        ".result",
        h("header", h("span.muted", "Result of"), h("code", toolNames.get(part.id) ?? "a call"), id),
        typeof part.response === "string"
          ? h(".value", longText(part.response, longest))
          : valueTree(part.response ?? null),
      );
    case "blob":
      if (PICTURES.includes(part.mime_type) && /^[\w+/=\s-]+$/.test(part.content)) {
        return h("img", { src: `data:${part.mime_type};base64,${part.content}`, alt: "An image" });
      }
  }
  return valueTree(part);
}
