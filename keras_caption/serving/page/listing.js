import { ask } from "./api.js";

/** What this tab knows of the folder. The list keeps its order until it is asked for again. */
export class Listing {
  ids = [];
  cards = new Map();
  index = 0;
  summary = null;
  undos = [];

  get card() {
    return this.cards.get(this.ids[this.index]);
  }

  async list(query) {
    const { ids, summary } = await ask(`review/list?${new URLSearchParams(query)}`);
    Object.assign(this, { ids, summary, index: 0, captionedAtListing: summary.captioned });
  }

  /** Fetch the cards of these images and of the selected one, and forget all others. */
  async load(ids) {
    const wanted = new Set([...this.ids.slice(this.index, this.index + 1), ...ids]);
    const { cards, summary } = await ask("review/cards", [...wanted]);
    // An unchanged card stays the same object, so that nothing draws it again.
    const kept = (card) => (JSON.stringify(this.cards.get(card.id)) === JSON.stringify(card) ? this.cards.get(card.id) : card);
    this.cards = new Map(cards.map((card) => [card.id, kept(card)]));
    this.summary = summary;
  }

  /** Resolves once all of the edits are on disk. */
  async edit(edits) {
    const { undo } = await ask("review/edits", edits);
    this.undos.push(undo);
  }

  /** Gives the edits that it made. */
  async undo() {
    const edits = this.undos.at(-1);
    try {
      await ask("review/edits", edits);
    } catch (error) {
      if (error.status === 409) this.undos.pop(); // It would bar the way to the earlier steps.
      throw error;
    }
    return this.undos.pop();
  }
}
