// Formats numbers, times, ids and routes.

export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function duration(micros) {
  if (micros == null) return "";
  if (micros < 1000) return `${Math.round(micros)} µs`;
  if (micros < 999500) return `${Number((micros / 1000).toPrecision(micros < 1e4 ? 2 : 3))} ms`;
  if (micros < 6e7) return `${Number((micros / 1e6).toPrecision(3))} s`;
  const seconds = Math.round(micros / 1e6);
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} m ${seconds % 60} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} m`;
}

const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
export const moment = (millis) => (millis ? MOMENT.format(millis) : "");

export const shortId = (id) => id.slice(0, 12);
export const address = (...parts) => `#${parts.map(encodeURIComponent).join("/")}`;
