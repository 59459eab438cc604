// Unpacks the deduplicated JSON that pool.py writes.

const ORDER = Symbol("keys in their recorded order");

/** A number that JavaScript would round, or format differently, kept as text. */
export class Numeral {
  constructor(spelling) { this.spelling = spelling; }
  valueOf() { return Number(this.spelling.replace("inf", "Infinity")); }
  toString() { return this.spelling; }
}

export const isObject = (value) => value?.[ORDER] !== undefined;
export const entriesOf = (object) => (object?.[ORDER] ?? []).map((key) => [key, object[key]]);
export const listOf = (value) => (Array.isArray(value) ? value : []);

export function unpacker(pool) {
  const made = new Map();

  function unpack(place) {
    const entry = pool[place];
    if (!Array.isArray(entry)) return entry;
    if (!made.has(place)) made.set(place, build(entry));
    return made.get(place);
  }

  function build(entry) {
    const [tag, first, ...rest] = entry;
    if (tag === "number") return new Numeral(first);
    if (tag === "text") return unpack(first).join("");
    if (tag === "list") {
      const blocks = [];
      for (let block = entry; block; block = pool[block[1]]) blocks.push(block.slice(2));
      return blocks.reverse().flat().map(unpack);
    }
    // With no prototype, `__proto__` is a key like any other.
    const object = Object.create(null);
    object[ORDER] = unpack(first);
    object[Symbol.toPrimitive] = () => "{…}"; // For a span that has an object where text belongs.
    object[ORDER].forEach((key, index) => { object[key] = unpack(rest[index]); });
    return object;
  }

  return unpack;
}
