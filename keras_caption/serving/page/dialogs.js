import { ask } from "./api.js";
import { $, counted, debounced, element, number, showError } from "./dom.js";
import { Settings } from "./settings.js";

const MOST_PREVIEWED = 200;

/** `inTurn` runs a step between the review's own, and `say` reports what was done. */
export function startDialogs(about, listing, inTurn, say) {
  const dialog = (name) => new Dialog(name, inTurn);
  dialog("keys");
  startSettings(dialog("settings"), about, say);
  startReplacing(dialog("replace"), listing, say);
  startWriting(dialog("use"), about, listing, say);
}

class Dialog {
  onOpen = () => {};

  constructor(name, inTurn) {
    const box = $(`#${name}-dialog`);
    Object.assign(this, { box, inTurn, form: $("form", box), error: $(".error", box), button: $(".primary", box) });
    $("[data-close]", box).onclick = () => box.close();
    $(`#open-${name}`).onclick = () => {
      box.showModal();
      this.onOpen();
    };
    this.form.onsubmit = (event) => {
      event.preventDefault();
      this.attempt(async () => {
        await this.onSubmit();
        box.close();
      });
    };
  }

  attempt(step) {
    this.error.textContent = "";
    return this.inTurn(step).catch((error) => showError(this.error, error.message));
  }

  /** The button works only while there is a preview of what it will do. */
  preview(changes, sentences = [], partsOf = null) {
    const more = changes.length > MOST_PREVIEWED && `The first ${MOST_PREVIEWED} are shown.`;
    const row = (change) =>
      element("li", {}, element("p", { className: "faint" }, change.name), element("p", { dir: "auto" }, ...partsOf(change)));
    $("[role=status]", this.box).textContent = [...sentences, more].filter(Boolean).join(" ");
    $(".changes", this.box).replaceChildren(...changes.slice(0, MOST_PREVIEWED).map(row));
    this.button.disabled = !changes.length;
    this.changes = changes;
  }
}

function startSettings(dialog, about, say) {
  const settings = new Settings($(".settings", dialog.box), about);
  dialog.onOpen = () => dialog.attempt(async () => settings.show(await ask("review/settings")));
  dialog.onSubmit = async () => {
    await ask("review/settings", settings.read()).catch((error) => {
      throw new Error(settings.reworded(error.message));
    });
    say("The settings are applied.");
  };
}

function startReplacing(dialog, listing, say) {
  const { find, replacement, match_case, whole_words } = dialog.form.elements;
  const read = () => ({
    find: find.value,
    replacement: replacement.value,
    match_case: match_case.checked,
    whole_words: whole_words.checked,
  });

  async function preview() {
    const asked = read();
    if (!asked.find) return;
    const { changes, refused, waiting } = await ask("review/replacement", asked);
    if (JSON.stringify(asked) !== JSON.stringify(read())) return;
    const sentences = [
      `${counted(changes.length, "caption")} will change.`,
      refused && `${number(refused)} would be empty or too long, and will not.`,
      waiting && `Still without a caption: ${counted(waiting, "image")}.`,
    ];
    const swap = (old) => (old === undefined ? [] : [element("del", {}, old), element("ins", {}, asked.replacement)]);
    dialog.preview(changes, sentences, ({ kept, found }) => kept.flatMap((text, place) => [text, ...swap(found[place])]));
  }

  const previewSoon = debounced(() => dialog.attempt(preview), 200);
  dialog.onOpen = dialog.form.oninput = () => {
    dialog.preview([]);
    previewSoon();
  };
  dialog.onSubmit = async () => {
    const edits = dialog.changes.map((change) => change.edit);
    if (!edits.length) return;
    dialog.preview([]);
    await listing.edit(edits).catch(async (error) => {
      await preview();
      throw new Error(`Nothing was replaced. ${error.message}`);
    });
    say(`Saved ${counted(edits.length, "caption")}`);
  };
}

function startWriting(dialog, about, listing, say) {
  const { xmp, extension, unreviewed, existing } = dialog.form.elements;
  const address = () => `review/sidecars?${new URLSearchParams({ extension: xmp.checked ? "xmp" : extension.value })}`;
  let planned = null;
  extension.value = about.extension ?? "";
  $("pre", dialog.box).textContent = about.training_command;

  function preview() {
    if (!planned) return dialog.preview([]);
    const { writings, refusals } = planned;
    const wanted = writings.filter((file) => file.is_reviewed || unreviewed.checked);
    const chosen = wanted.filter((file) => file.before === null || existing.checked);
    // Files that would be replaced come first, so that a long preview shows them.
    chosen.sort((a, b) => (a.before === null) - (b.before === null));
    const replaced = chosen.filter((file) => file.before !== null).length;
    const kept = wanted.length - chosen.length;
    const sentences = [
      `To write: ${counted(chosen.length - replaced, "new file")}.`,
      replaced && `To replace: ${counted(replaced, "file")}.`,
      kept && `Kept, though the caption differs: ${counted(kept, "file")}.`,
      refusals.length && `Left alone: ${counted(refusals.length, "file")}. ${refusals[0]}`,
    ];
    dialog.preview(chosen, sentences, ({ before, after }) => [before && element("del", {}, `${before}\n`), element("ins", {}, after)]);
  }

  async function plan() {
    const asked = address();
    const answer = await ask(asked);
    if (asked !== address()) return;
    planned = answer;
    preview();
  }

  const planSoon = debounced(() => dialog.attempt(plan), 200);
  unreviewed.onchange = existing.onchange = preview;
  xmp.onchange = extension.oninput = () => {
    extension.disabled = xmp.checked;
    planned = null;
    preview();
    planSoon();
  };
  dialog.onOpen = () => {
    unreviewed.checked = existing.checked = false;
    extension.oninput();
  };
  dialog.onSubmit = async () => {
    const files = dialog.changes;
    if (!files.length) return;
    dialog.preview([], ["Writing…"]);
    const { failures } = await ask(address(), files);
    say(`Wrote ${counted(files.length - failures.length, "file")}`);
    if (!failures.length) return;
    await plan();
    throw new Error([`${counted(failures.length, "file")} could not be written.`, ...failures.slice(0, 5)].join("\n"));
  };
}
