import { imageAddress } from "./api.js";
import { $, element, number, scoreOf, setText } from "./dom.js";

const SOURCES = {
  reviewed: "Reviewed and saved",
  draft: "Your draft, not reviewed",
  sidecar: "From its text file, not reviewed",
  model: "From the model, not reviewed",
};

/** The selected image. Text that was typed stays until it is saved or discarded. */
export class Editor {
  field = $("#text");
  /** The card that the text began from. An edit names its version. */
  base = null;
  #drawn = null;
  #original = "";

  constructor(onOffer) {
    this.onOffer = onOffer;
    this.field.oninput = () => this.#drawState();
  }

  get isDirty() {
    return this.field.value !== this.#original;
  }

  /** Count `text` as dealt with, so that the next card may replace it. */
  settle(text = this.field.value) {
    this.#original = text;
  }

  draw({ card, index, ids, undos }) {
    $("#undo").disabled = !undos.length;
    if (!card || (this.isDirty && card.id !== this.base.id)) {
      $("#editor").hidden = !this.isDirty;
      return;
    }
    $("#editor").hidden = false;
    setText($("#place"), `${number(index + 1)} of ${number(ids.length)}`);
    if (!this.isDirty) {
      this.base = card;
      if (this.field.value !== (card.caption ?? "")) this.field.value = card.caption ?? "";
      this.settle();
    }
    if (card !== this.#drawn) this.#drawCard(card);
    this.#drawState();
  }

  #drawCard(card) {
    if (card.id !== this.#drawn?.id || card.stamp !== this.#drawn.stamp) {
      // A new element, or the last image would stand beside this caption while it loads.
      $("#preview").replaceChildren(element("img", { src: imageAddress(card, "preview"), alt: card.name }));
    }
    this.#drawn = card;
    setText($("#name"), card.name);
    setText($("#image-error"), card.error);
    setText($("#conflict blockquote"), card.caption);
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
      ...titled("What you saved, before another program changed it", card.overwritten ? [offer(card.overwritten)] : []),
      ...titled(`In ${card.sidecar_name}`, card.sidecar ? [offer(card.sidecar, null, scoreOf({ match: card.sidecar_match }))] : []),
      ...titled("The model's captions", ofModel),
    );
  }

  #drawState() {
    const card = this.#drawn;
    const state = card.status === "skipped" ? "Skipped" : (SOURCES[card.source] ?? "No caption yet");
    setText($("#source"), this.isDirty ? "Not saved yet" : state);
    setText($("#accept span"), this.isDirty ? "Save" : "Accept");
    setText($("#accept kbd"), this.isDirty ? "Enter" : "A");
    $("#conflict").hidden = !this.isDirty || card.version === this.base.version;
  }
}
