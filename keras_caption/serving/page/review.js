import { ask } from "./api.js";
import { startDialogs } from "./dialogs.js";
import { $, counted, debounced, setText } from "./dom.js";
import { Editor } from "./editor.js";
import { Grid } from "./grid.js";
import { bindKeys } from "./keys.js";
import { Listing } from "./listing.js";
import { drawProgress } from "./progress.js";

const POLL_MILLISECONDS = { captioning: 700, idle: 2500 };
const DONE = { reviewed: "Saved", skipped: "Skipped", unreviewed: "Saved a draft for" };

export function startReview(about) {
  const view = $("#review-view");
  const listing = new Listing();
  const editor = new Editor((text) => act(() => mark("reviewed", text)));
  const grid = new Grid($("#grid"), listing, {
    onClick: (id) => act(() => select(listing.ids.indexOf(id)).then(openEditor)),
    onMove: debounced(() => inTurn(load), 40),
  });
  let queue = Promise.resolve();
  let loadFailure = null;

  /** One step at a time, so that an old answer never undoes a newer one. */
  function inTurn(step) {
    const done = queue.then(step);
    queue = done.catch(() => {});
    return done;
  }

  /** Something that the user asked for. Afterwards the page shows what is on disk. */
  function act(step) {
    return inTurn(async () => {
      setText($("#review-error"), "");
      try {
        await step();
      } catch (error) {
        say("");
        setText($("#review-error"), error.message);
      }
      await load();
    });
  }

  async function load() {
    grid.draw();
    loadFailure = await listing.load(grid.shownIds).catch((error) => error.message);
    draw();
  }

  function draw() {
    drawProgress(listing, loadFailure);
    editor.draw(listing);
    if ($("#editor").hidden) view.classList.remove("editing");
    grid.draw();
  }

  function say(text) {
    setText($("#review-status"), text);
  }

  async function save(status, text) {
    const { id, version, name } = editor.base;
    const typed = editor.field.value;
    say("Saving…");
    await listing.edit([{ id, version, status, text }]).catch((error) => {
      throw new Error(`Not saved. ${error.message}`);
    });
    editor.settle(typed);
    // What was typed in the meantime builds on this edit.
    editor.base = { ...editor.base, status, version: listing.undos.at(-1)[0].version };
    say(`${DONE[status]} ${name}`);
  }

  /** Moving on keeps what was typed, but does not call it reviewed. */
  async function keepTyped() {
    while (editor.isDirty) await save(editor.base.status, editor.field.value);
  }

  async function select(index) {
    await keepTyped();
    listing.index = Math.max(0, Math.min(index, listing.ids.length - 1));
    grid.reveal();
  }

  async function mark(status, text) {
    if (!listing.card) return;
    await save(status, text);
    await select(listing.index + 1);
  }

  async function relist(rescan = false) {
    await keepTyped();
    await listing.list({ show: $("#show").value, order: $("#order").value, search: $("#search").value, rescan });
    grid.reveal();
  }

  async function undo() {
    await keepTyped();
    if (!listing.undos.length) return say("There is nothing to undo.");
    const edits = await listing.undo();
    const index = listing.ids.indexOf(edits[0].id);
    if (index >= 0) await select(index);
    say(`Undid the change to ${counted(edits.length, "image")}`);
  }

  function openEditor() {
    view.classList.add("editing");
    if ($("#back").offsetParent) $("#back").focus();
  }

  const actions = {
    move: (step) => act(() => select(listing.index + step(grid.measures))),
    accept: () => act(() => mark("reviewed", editor.field.value)),
    acceptCandidate: (place) =>
      act(() => listing.card?.candidates[place] && mark("reviewed", listing.card.candidates[place].caption)),
    skip: () =>
      act(() => {
        const isOwn = editor.isDirty || ["reviewed", "draft"].includes(listing.card?.source);
        return mark("skipped", (isOwn && editor.field.value.trim()) || null);
      }),
    undo: () => act(undo),
    // At once, or the first letters of the new caption would be taken for commands.
    edit() {
      openEditor();
      editor.field.focus();
    },
    leaveField: () => ($("#back").offsetParent ? $("#accept") : grid.box).focus(),
    discard() {
      editor.settle();
      draw();
    },
  };

  bindKeys(view, editor.field, actions);
  startDialogs(about, listing, (step) =>
    inTurn(async () => {
      await keepTyped();
      const outcome = await step();
      await load();
      return outcome;
    }), say);

  $("#accept").onclick = actions.accept;
  $("#skip").onclick = actions.skip;
  $("#undo").onclick = actions.undo;
  $("#previous").onclick = () => actions.move(() => -1);
  $("#next").onclick = () => actions.move(() => 1);
  $("#take-theirs").onclick = actions.discard;
  $("#keep-mine").onclick = () => {
    editor.base = listing.card;
    actions.accept();
  };
  $("#back").onclick = () =>
    act(async () => {
      await keepTyped();
      view.classList.remove("editing");
      grid.box.focus();
    });
  for (const menu of [$("#show"), $("#order")]) {
    // After a click the keys go on with the review. Arrow keys need the focus to stay in the menu.
    let isClicked = false;
    menu.onpointerdown = menu.onkeydown = ({ type }) => (isClicked = type === "pointerdown");
    menu.onchange = () => {
      if (isClicked) grid.box.focus();
      act(relist);
    };
  }
  $("#search").oninput = debounced(() => act(relist), 200);
  $("#refresh").onclick = () => act(() => relist(true));
  $("#show-outside").onclick = () => {
    $("#show").value = "overwritten";
    act(relist);
  };
  $("#accept-outside").onclick = () => act(() => ask("review/accept-outside-changes", {}));
  addEventListener("beforeunload", (event) => editor.isDirty && event.preventDefault());

  if (about.no_match) {
    $("#order [value=worst]").textContent = "Least sure";
    $("#ranking").textContent = `No match scores. ${about.no_match}`;
  }

  async function poll() {
    if (!document.hidden && !view.hidden) await inTurn(load);
    const isCaptioning = listing.summary && listing.summary.captioned < listing.summary.total;
    setTimeout(poll, POLL_MILLISECONDS[isCaptioning ? "captioning" : "idle"]);
  }

  grid.box.focus();
  // A scan of a large folder takes a while, so the first page does not wait for it.
  act(relist)
    .then(() => ask("review/list?rescan=true"))
    .then(({ ids }) => String(ids) !== String(listing.ids) && act(() => listing.index || editor.isDirty || relist()))
    .then(poll, poll);
}
