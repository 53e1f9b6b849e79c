import { imageAddress } from "./api.js";
import { $, element, number, scoreOf, setText } from "./dom.js";
import { textOf, Unsaved } from "./unsaved.js";

const SOURCES = {
  reviewed: "Reviewed and saved",
  draft: "Your draft, not reviewed",
  sidecar: "From its text file, not reviewed",
  model: "From the model, not reviewed",
};

/** The selected image. Text that was typed stays with its image until it is saved or discarded. */
export class Editor {
  field = $("#text");
  /** An `Unsaved` for each image that has one, by id. */
  unsaved = new Map();
  #drawn = null;
  #isKnown = false;

  constructor(onOffer) {
    this.onOffer = onOffer;
    this.field.oninput = () => {
      this.begin().text = this.field.value;
      this.#drawState();
    };
  }

  /** What is unsaved of the image on the screen, if anything. */
  get current() {
    return this.unsaved.get(this.#drawn?.id);
  }

  get isFocused() {
    return document.activeElement === this.field;
  }

  /** Whether the text was typed for a state that is gone. */
  get hasConflict() {
    const { isDirty, saving, base, failure } = this.current ?? {};
    return Boolean(isDirty && !saving && (this.#isKnown ? this.#drawn.version !== base.version : failure));
  }

  /** Like `current`, but there always is one. */
  begin() {
    if (!this.current) this.unsaved.set(this.#drawn.id, new Unsaved(this.#drawn));
    return this.current;
  }

  draw({ id, card: known, index, ids, undos }) {
    for (const [key, each] of this.unsaved) if (each.isSettled) this.unsaved.delete(key);
    $("#undo").disabled = !undos.length && !this.unsaved.size;
    $("#editor").hidden = !id;
    if (!id) return void (this.#drawn = null);
    const own = this.unsaved.get(id);
    this.#isKnown = Boolean(known);
    // The field takes text even before the card has come, or the letters would run as commands.
    const card = known ?? own?.base ?? { id, name: "…", version: "", candidates: [] };
    // Only typed text and saves hold on to a version.
    if (own && (!own.base.version || (!own.isDirty && !own.saving))) {
      if (!own.isDirty) own.text = own.sent = textOf(card);
      own.base = card;
    }
    setText($("#place"), `${number(index + 1)} of ${number(ids.length)}`);
    const text = own?.text ?? textOf(card);
    if (this.field.value !== text) this.field.value = text;
    if (card !== this.#drawn) this.#drawCard(card);
    this.#drawState();
  }

  #drawCard(card) {
    if (card.id !== this.#drawn?.id || card.stamp !== this.#drawn.stamp) {
      // A new element, or the last image would stand beside this caption while it loads.
      $("#preview").replaceChildren(card.stamp ? element("img", { src: imageAddress(card, "preview"), alt: card.name }) : "");
    }
    this.#drawn = card;
    setText($("#name"), card.name);
    setText($("#image-error"), card.error ?? (card.is_replaced ? "The image's file has changed since you worked on its caption." : ""));
    setText($("#conflict blockquote"), textOf(card));
    const offer = (text, key, score) =>
      element(
        "button",
        { onclick: () => this.onOffer(text) },
        key && element("kbd", {}, key),
        element("span", { dir: "auto" }, text),
        score,
      );
    const titled = (title, buttons) => (buttons.length ? [element("h3", {}, title), ...buttons] : []);
    const ofModel = card.candidates.map((each, place) => offer(each.caption, place < 9 && place + 1, scoreOf(each)));
    $("#offers").replaceChildren(
      ...titled("The reviewed caption", card.draft ? [offer(card.caption)] : []),
      ...titled("What you saved, before another program changed it", card.overwritten ? [offer(card.overwritten)] : []),
      ...titled(`In ${card.sidecar_name}`, card.sidecar ? [offer(card.sidecar, null, scoreOf({ match: card.sidecar_match }))] : []),
      ...titled("The model's captions", ofModel),
    );
  }

  #drawState() {
    const card = this.#drawn;
    const { isDirty, saving } = this.current ?? {};
    const state = card.status === "skipped" ? "Skipped" : (SOURCES[card.draft ? "draft" : card.source] ?? "No caption yet");
    setText($("#source"), isDirty || saving ? "Not saved yet" : state);
    setText($("#accept span"), isDirty ? "Save" : "Accept");
    setText($("#accept kbd"), isDirty ? "Enter" : "A");
    $("#conflict").hidden = !this.hasConflict;
  }
}
