import { ask } from "./api.js";

// Cards that are fetched before they are needed, so that the review goes on while saves are under way.
const CARDS_AHEAD = 20;

/** What this tab knows of the folder. The list keeps its order until it is asked for again. */
export class Listing {
  ids = [];
  cards = new Map();
  index = 0;
  summary = null;
  undos = [];
  /** Whether a listed image has left the folder. */
  hasGaps = false;

  get id() {
    return this.ids[this.index];
  }

  get card() {
    return this.cards.get(this.id);
  }

  /** The index of an image, which is put into the list if the filter has left it out. */
  place(id) {
    if (!this.ids.includes(id)) this.ids.splice(this.index, 0, id);
    return this.ids.indexOf(id);
  }

  /** Selects the first image, unless `kept` gives the id of another once the list has come. */
  async list(query, kept) {
    const { ids, summary } = await ask(`review/list?${new URLSearchParams(query)}`);
    const id = kept();
    Object.assign(this, { ids, summary, index: 0, captionedAtListing: summary.captioned });
    if (id) this.index = this.place(id);
  }

  /** Fetch the cards of these images and of the next ones, and forget all others. */
  async load(ids) {
    const wanted = new Set([...this.ids.slice(this.index, this.index + 1), ...ids, ...this.ids.slice(this.index, this.index + CARDS_AHEAD)]);
    const { cards, summary } = await ask("review/cards", [...wanted]);
    // An unchanged card stays the same object, so that nothing draws it again.
    const kept = (card) => (JSON.stringify(this.cards.get(card.id)) === JSON.stringify(card) ? this.cards.get(card.id) : card);
    this.cards = new Map(cards.map((card) => [card.id, kept(card)]));
    Object.assign(this, { summary, hasGaps: cards.length < wanted.size });
  }

  /** Gives the new cards, once all of the edits are on disk. */
  async edit(edits) {
    const { undo, cards } = await ask("review/edits", edits);
    this.undos.push(undo);
    for (const card of cards) this.cards.set(card.id, card);
    return cards;
  }

  /** Gives the step's edits, and the reason for each one that was not made. */
  async undo() {
    const { refusals } = await ask("review/undo", this.undos.at(-1));
    return { edits: this.undos.pop(), refusals };
  }
}
