import { $ } from "./dom.js";

// How many images each key moves by.
const MOVES = {
  ArrowLeft: () => -1,
  ArrowRight: () => 1,
  ArrowUp: ({ columns }) => -columns,
  ArrowDown: ({ columns }) => columns,
  PageUp: ({ columns, rowsInView }) => -columns * rowsInView,
  PageDown: ({ columns, rowsInView }) => columns * rowsInView,
  Home: () => -Infinity,
  End: () => Infinity,
};

export function bindKeys(view, field, actions) {
  const commands = {
    a: actions.accept,
    e: actions.edit,
    s: actions.skip,
    u: actions.undo,
    r: () => $("#open-replace").click(),
    "/": () => $("#search").select(),
    "?": () => $("#open-keys").click(),
  };

  function commandFor({ key, target, ctrlKey, metaKey, altKey, shiftKey }) {
    if (target === field) {
      const action = { Enter: !shiftKey && actions.accept, Escape: actions.discard }[key];
      return action && (() => [actions.leaveField, action].forEach((step) => step()));
    }
    if (target.matches("input, select")) return key === "Enter" && target === $("#search") && actions.leaveField;
    if (ctrlKey || metaKey || altKey) return key === "z" && !altKey && !shiftKey && actions.undo;
    if (key === "Enter") return target === $("#grid") && actions.edit;
    if (key in MOVES) return () => actions.move(MOVES[key]);
    if (/^[1-9]$/.test(key)) return () => actions.acceptCandidate(key - 1);
    return commands[key.toLowerCase()];
  }

  addEventListener("keydown", (event) => {
    // In Chinese and Japanese, Enter first confirms the characters.
    if (view.hidden || $("dialog[open]") || event.isComposing) return;
    if (event.repeat && event.key === "Enter" && event.target.matches("button")) event.preventDefault();
    const command = commandFor(event);
    if (!command) return;
    event.preventDefault();
    // A key that is held down must not accept captions that nobody has read.
    if (!event.repeat || event.key in MOVES) command();
  });
}
