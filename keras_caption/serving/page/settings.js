import { $ } from "./dom.js";

// A comma parts words, unless it stands alone, as a token to ban.
const wordsIn = (text) => text.split(/\s+/).flatMap((part) => (part.length > 1 ? part.split(/[,;，、]/) : part)).filter(Boolean);

/** The fields for a caption's form and search. Their names are the API's options. */
export class Settings {
  constructor(container, about) {
    container.append($("#settings-fields").content.cloneNode(true));
    Object.assign(this, { container, about, fields: [...container.querySelectorAll("[name]")] });
    $("[name=style]", container).append(...about.styles.map((style) => new Option(style)));
    for (const group of container.querySelectorAll("[data-fixed-in-export]")) group.disabled = about.is_export;
    container.addEventListener("input", () => this.#hideUnused());
    this.show(about.settings);
  }

  show(settings) {
    for (const field of this.fields) {
      const value = settings[field.name];
      if (field.type === "checkbox") field.checked = value;
      else if (field.name === "style") field.value = value ?? this.about.styles[0];
      else field.value = Array.isArray(value) ? value.join(" ") : (value ?? "");
    }
    this.#hideUnused();
  }

  read() {
    const options = {};
    for (const field of this.fields.filter((each) => each.matches(":enabled"))) {
      if (field.type === "checkbox") options[field.name] = field.checked;
      else if (field.name === "ban") options.ban = wordsIn(field.value);
      else if (field.type !== "number") options[field.name] = field.value;
      else if (field.value) options[field.name] = field.valueAsNumber;
    }
    options.template ||= "{caption}";
    // The server's own defaults may need more captions than this search finds.
    if (options.method === "greedy") options.rerank = false;
    if (options.method) options.n_best ??= 1;
    return options;
  }

  /** The server's message, with the fields' labels in place of its names for them. */
  reworded(message) {
    const names = /(?:\b[Tt]he )?(?:'(\w+_\w+|temperature|seed)'|--(\w+)|\b(\w+_\w+|prefix|ban|rerank)\b(?!'|\.\w))/g;
    return message.replace(names, (whole, quoted, flag, bare) => {
      const field = this.fields.find(({ name }) => name === (quoted ?? flag ?? bare));
      return field ? `“${field.labels[0].textContent.trim().split("\n")[0]}”` : whole;
    });
  }

  #hideUnused() {
    const { about, container } = this;
    const facts = [$("[name=method]", container).value];
    if (about.is_export) facts.push("export");
    if (about.uses_names) facts.push("names");
    if (about.styles.length) facts.push("styles");
    if (!about.no_match && facts[0] !== "greedy") facts.push("match");
    for (const part of container.querySelectorAll("[data-for]")) {
      part.hidden = !part.dataset.for.split(" ").some((fact) => facts.includes(fact));
      if (part.control) part.control.disabled = part.hidden;
    }
  }
}
