// The icons, as SVG paths on a 16 by 16 grid.

const DRAWINGS = {
  agent: "M4 5.5h8a1.5 1.5 0 0 1 1.5 1.5v4.5a1.5 1.5 0 0 1-1.5 1.5H4a1.5 1.5 0 0 1-1.5-1.5V7A1.5 1.5 0 0 1 4 5.5zM8 5.5V2.5M6 8.7v1M10 8.7v1",
  step: "M2.5 12.5H6V8h4V3.5h3.5",
  llm: "M8 2c.6 3.6 2.4 5.4 6 6-3.6.6-5.4 2.4-6 6-.6-3.6-2.4-5.4-6-6 3.6-.6 5.4-2.4 6-6z",
  tool: "M5.5 4.5 2 8l3.5 3.5M10.5 4.5 14 8l-3.5 3.5",
  retrieval: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.5 10.5l3 3",
  process: "M3 4.5 6.5 8 3 11.5M8.5 12H13",
  http: "M2.5 5.5h11L11 3M13.5 10.5h-11L5 13",
  state: "M3 4.5c0-2.5 10-2.5 10 0s-10 2.5-10 0v7c0 2.5 10 2.5 10 0v-7M3 8c0 2.5 10 2.5 10 0",
  db: "M2.5 3h11v10h-11zM2.5 6.3h11M2.5 9.7h11M6.5 6.3V13",
  chevron: "M6 4l4 4-4 4",
  verified: "M8 1.8 13 3.5V8c0 3-2.2 5-5 6.2C5.2 13 3 11 3 8V3.5zM5.8 8l1.6 1.6 2.9-3.1",
  doubted: "M8 1.8 13 3.5V8c0 3-2.2 5-5 6.2C5.2 13 3 11 3 8V3.5zM8 5v3.3M8 10.6v.1",
  passed: "M3.5 8.5l3 3 6-7",
  failed: "M4 4l8 8M12 4l-8 8",
  theme: "M13.5 9.5A5.8 5.8 0 1 1 6.5 2.5a4.8 4.8 0 0 0 7 7z",
  keys: "M1.5 4h13v8h-13zM4.5 6.8h.1M8 6.8h.1M11.5 6.8h.1M5 9.5h6",
  playhead: "M3 1.5h10V5L9 9v5.5H7V9L3 5z",
};

export function icon(name) {
  const make = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [svg, path] = [make("svg"), make("path")];
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", DRAWINGS[name] ?? DRAWINGS.step);
  svg.append(path);
  return svg;
}
