/** The text that the editor starts from. */
export const textOf = (card) => card.draft ?? card.caption ?? "";

/** What this tab has done to one image that is not on disk yet. It can reach no other image. */
export class Unsaved {
  /** How many of its saves are under way. */
  saving = 0;
  /** Why the last save was refused. */
  failure = null;

  /** `base` is the card that the user saw. A save names its id and version. */
  constructor(base) {
    this.base = base;
    this.text = this.sent = textOf(base);
  }

  /** Whether there is typed text that no save has taken along. */
  get isDirty() {
    return this.text !== this.sent;
  }

  get isSettled() {
    return !this.saving && !this.failure && !this.isDirty;
  }

  /** Take the text along. `changes` are functions from a card to its next state. Gives the step that saves them. */
  send(changes, listing) {
    const { text } = this;
    Object.assign(this, { sent: text, failure: null, saving: this.saving + 1 });
    return async () => {
      let failure = null;
      try {
        for (const change of changes) {
          [this.base] = await listing.edit([{ id: this.base.id, version: this.base.version, ...change(this.base) }]);
        }
      } catch (error) {
        failure = error.message;
      }
      // The last save holds the newest text, so it decides.
      if (--this.saving === 0) Object.assign(this, { failure, sent: failure ? textOf(this.base) : text });
    };
  }
}

/** Keeps `text` out of the data set, and a reviewed caption in it. */
export const asDraft = (text) => ({ status, caption }) =>
  status === "reviewed" ? { status, text: caption, draft: text.trim() || null } : { status, text: text.trim() || null };
