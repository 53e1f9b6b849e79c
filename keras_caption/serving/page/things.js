import { ask } from "./api.js";
import { $, number } from "./dom.js";

let offeredAt = null;

/** Fill the filter with the names recognized in the `captioned` images, unless it is in use. */
export async function offerThings(captioned) {
  if (captioned === offeredAt) return;
  const things = await ask("review/things");
  const menu = $("#thing");
  if (document.activeElement === menu) return;
  const chosen = menu.value;
  if (chosen && !things.some(([name]) => name === chosen)) things.push([chosen, 0]);
  menu.replaceChildren(menu.options[0], ...things.map(([name, count]) => new Option(`${name} (${number(count)})`, name)));
  menu.value = chosen;
  $("#thing-field").hidden = !things.length;
  offeredAt = captioned;
}
