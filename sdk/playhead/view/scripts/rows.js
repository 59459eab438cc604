// A virtual list with one selected row. Only the visible rows are in the DOM.
import { h } from "./dom.js";

const ROW_HEIGHT = 30;
const SPARE_ROWS = 8;

/** Builds the list. `draw(item)` renders a row, and `onChoose(item)` is called on selection. */
export function rowList({ role, label, draw, onChoose }) {
  const sheet = h(".sheet");
  const element = h(".rows", { role, "aria-label": label, tabindex: 0, onscroll: paint }, sheet);
  const drawn = new Map();
  let items = [];
  let chosen;
  let scrollPending = false;

  function paint() {
    if (scrollPending && element.clientHeight) reveal(true);
    const first = Math.max(Math.floor(element.scrollTop / ROW_HEIGHT) - SPARE_ROWS, 0);
    const count = Math.ceil(element.clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS;
    const end = Math.min(first + count, items.length);
    for (const [index, row] of drawn) {
      if (index >= first && index < end) continue;
      row.remove();
      drawn.delete(index);
    }
    element.removeAttribute("aria-activedescendant");
    for (let index = end - 1; index >= first; index--) {
      if (!drawn.has(index)) {
        drawn.set(index, sheet.insertBefore(place(items[index], index), drawn.get(index + 1) ?? null));
      }
      const [row, isChosen] = [drawn.get(index), items[index] === chosen];
      row.setAttribute("aria-selected", isChosen);
      if (isChosen) element.setAttribute("aria-activedescendant", row.id);
    }
  }

  function place(item, index) {
    const row = draw(item);
    row.id = `row-${index}`;
    row.style.top = `${index * ROW_HEIGHT}px`;
    row.style.height = `${ROW_HEIGHT}px`;
    row.addEventListener("click", () => choose(item));
    return row;
  }

  /** Scrolls the chosen row into sight: by the least amount if it is near, else to the middle. */
  function reveal(far) {
    scrollPending = !element.clientHeight;
    const top = items.indexOf(chosen) * ROW_HEIGHT;
    const lowest = top + ROW_HEIGHT - element.clientHeight;
    const nearest = Math.min(Math.max(element.scrollTop, lowest), top);
    if (top < 0 || scrollPending || nearest === element.scrollTop) return;
    const jumps = far || Math.abs(nearest - element.scrollTop) > 3 * ROW_HEIGHT;
    element.scrollTop = jumps ? (top + lowest) / 2 : nearest;
  }

  function choose(item) {
    if (item === undefined) return;
    const isNew = item !== chosen;
    chosen = item;
    reveal(false);
    paint();
    if (isNew) onChoose(item);
  }

  function show(shown) {
    items = shown;
    drawn.clear();
    sheet.replaceChildren();
    sheet.style.height = `${items.length * ROW_HEIGHT}px`;
    paint();
  }

  const step = (by) =>
    choose(items[Math.min(Math.max(items.indexOf(chosen) + by, 0), items.length - 1)]);
  const pageful = () => Math.max(Math.floor(element.clientHeight / ROW_HEIGHT) - 1, 1);
  const keys = {
    ArrowDown: () => step(1),
    ArrowUp: () => step(-1),
    j: () => step(1),
    k: () => step(-1),
    PageDown: () => step(pageful()),
    PageUp: () => step(-pageful()),
    Home: () => step(-Infinity),
    End: () => step(Infinity),
  };

  new ResizeObserver(paint).observe(element);
  return { element, show, choose, keys, chosen: () => chosen };
}

/** Returns the next item after `from` (before it, if `by` is -1) that `fits`, wrapping around. */
export function nextMatching(items, from, by, fits) {
  const start = items.indexOf(from) + items.length;
  for (let count = 1; count <= items.length; count++) {
    const item = items[(start + by * count) % items.length];
    if (fits(item)) return item;
  }
}
