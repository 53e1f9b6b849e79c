import { ask } from "./api.js";
import { startDialogs } from "./dialogs.js";
import { $, counted, debounced, setText } from "./dom.js";
import { Editor } from "./editor.js";
import { Grid } from "./grid.js";
import { bindKeys } from "./keys.js";
import { Listing } from "./listing.js";
import { drawProgress } from "./progress.js";
import { offerThings } from "./things.js";
import { asDraft } from "./unsaved.js";

const POLL_MILLISECONDS = { captioning: 700, idle: 2500 };

/** Input acts at once on the image on the screen. Only its requests wait, in their order. */
export function startReview(about) {
  const view = $("#review-view");
  const listing = new Listing();
  const editor = new Editor(choose);
  const grid = new Grid($("#grid"), listing, {
    onClick(id) {
      select(listing.ids.indexOf(id));
      openEditor();
    },
    onMove: () => loadSoon(),
  });
  const loadSoon = debounced(() => inTurn(load), 40);
  let queue = Promise.resolve();
  let loadFailure = null;
  let stepFailure = null;
  // The page moves the selection only if the user has done nothing since asking.
  let inputs = 0;

  /** One step at a time, so that an old answer never undoes a newer one. */
  function inTurn(step) {
    const done = queue.then(step);
    queue = done.catch(() => {});
    return done;
  }

  /** Something that the user asked for. Afterwards the page shows what is on disk. */
  function act(step) {
    keepTyped();
    return inTurn(async () => {
      stepFailure = null;
      await step().catch((error) => (stepFailure = error.message));
      await load();
    });
  }

  async function load() {
    grid.draw();
    const before = loadFailure;
    loadFailure = await listing.load(grid.shownIds).then(() => null, (error) => error.message);
    if (!loadFailure && before) {
      // The cause is gone, so no message may go on naming it.
      if (stepFailure === before) stepFailure = null;
      for (const each of editor.unsaved.values()) if (each.failure === before) each.failure = "Try again.";
      if (!listing.ids.length) relist();
    }
    draw();
  }

  const refused = () => [...editor.unsaved.values()].filter((each) => each.failure);

  function draw() {
    drawProgress(listing, loadFailure);
    editor.draw(listing);
    if ($("#editor").hidden) view.classList.remove("editing");
    grid.draw();
    const failures = refused().map(({ base, failure }) => `Not saved: ${base.name}. ${failure}`);
    setText($("#review-error"), [...failures.slice(0, 3), stepFailure].filter(Boolean).join("\n"));
    $("#show-unsaved").hidden = refused().every((each) => each === editor.current);
  }

  function say(text) {
    setText($("#review-status"), text);
  }

  /** Queue changes to the image on the screen. `onRefusal` runs if the user has done nothing since. */
  function save(changes, done, onRefusal = null) {
    const own = editor.begin();
    const step = own.send(changes, listing);
    const inputsBefore = inputs;
    stepFailure = null;
    say("Saving…");
    inTurn(async () => {
      await step();
      if (own.failure && inputs === inputsBefore) onRefusal?.(own);
      if (![...editor.unsaved.values()].some((each) => each.saving)) say(own.failure ? "" : `${done} ${own.base.name}`);
      draw();
      loadSoon();
    });
  }

  /** Moving on keeps what was typed, but does not call it reviewed. */
  function keepTyped() {
    const own = editor.current;
    if (own?.isDirty) save([asDraft(own.text)], "Saved a draft for");
    else if (own) own.failure = null;
  }

  function select(index) {
    keepTyped();
    listing.index = Math.max(0, Math.min(index, listing.ids.length - 1));
    grid.reveal();
    draw();
    loadSoon();
  }

  function returnTo(own) {
    if (own !== editor.current) select(listing.place(own.base.id));
    if (own.isDirty) actions.edit();
  }

  function mark(changes, done, isRefused = false) {
    if (!listing.card && !editor.current?.isDirty) return;
    // A save that is bound to be refused stays here, or the next letters would run as commands.
    const stays = isRefused || editor.hasConflict || loadFailure;
    if (stays && editor.current?.isDirty) actions.edit();
    save(changes, done, returnTo);
    select(listing.index + (stays ? 0 : 1));
  }

  /** What was typed becomes a draft before another choice, so that an undo brings it back. */
  const afterTyped = (change) => (editor.current?.isDirty ? [asDraft(editor.field.value), change] : [change]);

  function choose(text) {
    mark(afterTyped(() => ({ status: "reviewed", text })), "Saved");
  }

  function relist(rescan = false) {
    const query = { show: $("#show").value, order: $("#order").value, search: $("#search").value, thing: $("#thing").value, rescan };
    return act(async () => {
      await listing.list(query, () => (editor.isFocused || editor.current?.isDirty) && listing.id);
      grid.reveal();
      draw();
    });
  }

  async function undo(inputsBefore) {
    if (!listing.undos.length) return say("There is nothing to undo.");
    const { edits, refusals } = await listing.undo();
    await load();
    const index = listing.ids.indexOf(edits[0].id);
    if (index >= 0 && inputs === inputsBefore) select(index);
    say(`Undid the change to ${counted(edits.length - refusals.length, "image")}`);
    if (refusals.length) throw new Error(`Not undone: ${counted(refusals.length, "image")}. ${refusals[0]}`);
  }

  function openEditor() {
    view.classList.add("editing");
    if ($("#back").offsetParent) $("#back").focus();
  }

  const actions = {
    move: (step) => select(listing.index + step(grid.measures)),
    accept() {
      const text = editor.field.value;
      mark([() => ({ status: "reviewed", text })], "Saved", !text.trim());
    },
    acceptCandidate: (place) => listing.card?.candidates[place] && choose(listing.card.candidates[place].caption),
    skip() {
      const isOwn = editor.current?.isDirty || editor.current?.saving || ["reviewed", "draft"].includes(listing.card?.source);
      const text = (isOwn && editor.field.value.trim()) || null;
      mark(afterTyped(() => ({ status: "skipped", text })), "Skipped");
    },
    undo: () => act(undo.bind(null, inputs)),
    // At once, or the first letters of the new caption would be taken for commands.
    edit() {
      openEditor();
      editor.field.focus();
    },
    leaveField: () => ($("#back").offsetParent ? $("#accept") : grid.box).focus(),
    discard() {
      const own = editor.current;
      if (own) Object.assign(own, { text: own.sent, failure: null });
      draw();
    },
  };

  addEventListener("click", ignoreSecondClick, true);
  for (const type of ["keydown", "click", "input"]) addEventListener(type, () => (inputs += 1), true);
  bindKeys(view, editor.field, actions);
  startDialogs(about, listing, (step) => {
    keepTyped();
    return inTurn(async () => {
      const outcome = await step();
      await load();
      return outcome;
    });
  }, say);

  $("#accept").onclick = actions.accept;
  $("#skip").onclick = actions.skip;
  $("#undo").onclick = actions.undo;
  $("#previous").onclick = () => actions.move(() => -1);
  $("#next").onclick = () => actions.move(() => 1);
  $("#take-theirs").onclick = actions.discard;
  $("#keep-mine").onclick = () => {
    editor.current.base = listing.card ?? editor.current.base;
    actions.accept();
  };
  $("#show-unsaved").onclick = () => {
    returnTo(refused().find((each) => each !== editor.current));
    view.classList.add("editing");
  };
  $("#back").onclick = () => {
    keepTyped();
    view.classList.remove("editing");
    grid.box.focus();
  };
  for (const menu of [$("#show"), $("#thing"), $("#order")]) {
    // After a click the keys go on with the review. Arrow keys need the focus to stay in the menu.
    let isClicked = false;
    for (const type of ["pointerdown", "keydown"]) menu.addEventListener(type, () => (isClicked = type === "pointerdown"));
    menu.onchange = () => {
      if (isClicked) grid.box.focus();
      relist();
    };
  }
  $("#search").oninput = debounced(relist, 200);
  $("#refresh").onclick = () => relist(true);
  $("#show-outside").onclick = () => {
    $("#show").value = "overwritten";
    relist();
  };
  $("#accept-outside").onclick = () => act(() => ask("review/accept-outside-changes", {}));
  addEventListener("beforeunload", (event) => [...editor.unsaved.values()].some((each) => !each.isSettled) && event.preventDefault());

  if (about.no_match) {
    $("#order [value=worst]").textContent = "Least sure";
    $("#ranking").textContent = `No match scores. ${about.no_match}`;
  }

  async function poll() {
    if (!document.hidden && !view.hidden) await inTurn(load);
    if (about.uses_names) await offerThings(listing.summary?.captioned).catch(() => {}); // `load` reports it.
    const isCaptioning = listing.summary && listing.summary.captioned < listing.summary.total;
    setTimeout(poll, POLL_MILLISECONDS[isCaptioning ? "captioning" : "idle"]);
  }

  grid.box.focus();
  // A scan of a large folder takes a while, so the first page does not wait for it.
  relist()
    .then(() => ask("review/list?rescan=true"))
    .then(({ ids }) => String(ids) !== String(listing.ids) && !listing.index && !editor.current && relist())
    .then(poll, poll);
}

/** By the second click of a double click, another image or another button is under the pointer. */
function ignoreSecondClick(event) {
  if (event.detail < 2 || !event.target.closest("#review-view button:not(#previous, #next), dialog button")) return;
  event.preventDefault();
  event.stopImmediatePropagation();
}
