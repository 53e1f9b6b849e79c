// Names and captions enter the page only as text nodes, never as markup.

export const $ = (selector, within = document) => within.querySelector(selector);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child || child === ""));
  return made;
}

/** Leaves equal text alone, so that a screen reader does not say it again. */
export function setText(node, text) {
  if (node.textContent !== (text ?? "")) node.textContent = text ?? "";
}

/** On a small screen, its place may be out of view. */
export function showError(node, message) {
  node.textContent = message;
  node.scrollIntoView({ block: "nearest" });
}

export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** The match, or else the model's own score, or nothing. */
export function scoreOf({ match, score }) {
  const value = match ?? score;
  if (value === undefined) return "";
  return element("span", { className: "score" }, `${value === match ? "match" : "score"} ${value.toFixed(2)}`);
}

export function debounced(action, milliseconds) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  };
}
