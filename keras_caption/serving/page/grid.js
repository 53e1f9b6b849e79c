import { imageAddress } from "./api.js";
import { element, scoreOf } from "./dom.js";

const SPARE_ROWS = 1;
const BADGES = {
  reviewed: "Reviewed",
  skipped: "Skipped",
  error: "Unreadable",
  draft: "Draft",
  sidecar: "Text file",
  model: "Model",
  waiting: "Waiting",
};

/** Thumbnails of any number of images, of which only the rows in view exist. */
export class Grid {
  #tiles = new Map();

  /** `listing` has the `ids`, the `cards` that are known of them, and the selected `index`. */
  constructor(box, listing, { onClick, onMove }) {
    Object.assign(this, { box, listing, onClick, sheet: box.firstChild, rows: box.firstChild.firstChild });
    const moved = () => this.draw() && onMove();
    box.addEventListener("scroll", moved);
    new ResizeObserver(moved).observe(box);
  }

  get shownIds() {
    return [...this.#tiles.keys()];
  }

  get measures() {
    const style = getComputedStyle(this.rows);
    const rowHeight = parseFloat(style.gridAutoRows);
    const columns = style.gridTemplateColumns.split(" ").length;
    return { columns, rowHeight, rowsInView: Math.max(1, Math.floor(this.box.clientHeight / rowHeight)) };
  }

  reveal() {
    const { columns, rowHeight } = this.measures;
    const top = Math.floor(this.listing.index / columns) * rowHeight;
    this.#fitSheet();
    this.box.scrollTop = Math.min(top, Math.max(this.box.scrollTop, top + rowHeight - this.box.clientHeight));
  }

  /** Says whether other images came into view. */
  draw() {
    if (!this.box.clientHeight) return false;
    const { ids, cards, index } = this.listing;
    const { columns, rowHeight } = this.measures;
    this.#fitSheet();
    const first = Math.max(0, Math.floor(this.box.scrollTop / rowHeight) - SPARE_ROWS);
    const end = Math.ceil((this.box.scrollTop + this.box.clientHeight) / rowHeight) + SPARE_ROWS;
    const shown = ids.slice(first * columns, end * columns);
    const hasMoved = String(shown) !== String(this.shownIds);
    if (hasMoved) {
      this.#tiles = new Map(shown.map((id) => [id, this.#tiles.get(id) ?? this.#newTile(id)]));
      this.rows.replaceChildren(...this.#tiles.values());
    }
    this.rows.style.translate = `0 ${first * rowHeight}px`;
    shown.forEach((id, offset) => {
      const tile = this.#tiles.get(id);
      const place = first * columns + offset;
      Object.assign(tile, { ariaSelected: place === index, ariaPosInSet: place + 1, ariaSetSize: ids.length });
      if (cards.has(id) && tile.card !== cards.get(id)) fill(tile, cards.get(id));
    });
    this.box.setAttribute("aria-activedescendant", this.#tiles.get(ids[index])?.id ?? "");
    return hasMoved;
  }

  #fitSheet() {
    const { columns, rowHeight } = this.measures;
    this.sheet.style.height = `${Math.ceil(this.listing.ids.length / columns) * rowHeight}px`;
  }

  #newTile(id) {
    const properties = { id: `tile-${id}`, className: "tile", role: "option", onclick: () => this.onClick(id) };
    const parts = [element("img", { alt: "" }), element("p", { dir: "auto" }), element("div", { className: "spread" })];
    return element("div", properties, ...parts);
  }
}

function fill(tile, card) {
  const [image, caption, foot] = tile.children;
  if (tile.card?.stamp !== card.stamp) image.src = imageAddress(card, "thumbnail");
  Object.assign(tile, { card, title: card.name });
  caption.textContent = card.caption ?? card.name;
  const kind = card.status !== "unreviewed" ? card.status : card.error ? "error" : (card.source ?? "waiting");
  const badge = element("span", { className: "badge" }, BADGES[kind], card.draft && ", with a draft");
  badge.dataset.kind = kind;
  // A score must not pass for that of another text.
  const scored = [...card.candidates, { caption: card.sidecar, match: card.sidecar_match }];
  foot.replaceChildren(badge, scoreOf(scored.find((each) => each.caption === card.caption) ?? {}));
}
