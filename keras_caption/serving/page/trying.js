import { ask } from "./api.js";
import { showAttention } from "./attention.js";
import { $, element, scoreOf } from "./dom.js";
import { Settings } from "./settings.js";

export function startTrying(about) {
  const form = $("#try-settings");
  const settings = new Settings(form, about);
  let file = null;
  let latest = 0;

  async function caption() {
    if (!file || !form.reportValidity()) return;
    const turn = ++latest;
    $("#try-error").textContent = "";
    $("#try-status").textContent = "Captioning…";
    const outcome = await send(file, settings.read(), about).catch((error) => error);
    if (turn !== latest) return;
    $("#try-status").textContent = "";
    $("#result").hidden = outcome instanceof Error;
    if (outcome instanceof Error) $("#try-error").textContent = outcome.message;
    else showResult(outcome, about);
  }

  function take([chosen]) {
    if (!chosen) return;
    file = chosen;
    $("#shown").hidden = $("#result").hidden = true;
    location.hash = "#try";
    caption();
  }

  form.onchange = caption;
  form.onsubmit = (event) => event.preventDefault();
  $("#file").onchange = ({ target }) => {
    take(target.files);
    target.value = ""; // Or choosing the same file again would do nothing.
  };
  addEventListener("paste", (event) => $("#try-view").hidden || take(event.clipboardData.files));
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dropping", type === "dragover");
      if (type === "drop") take(event.dataTransfer.files);
    });
  }
}

async function send(file, options, about) {
  // A browser that is refused while it still sends may report only a broken connection.
  if (file.size > about.max_upload * 1e6) {
    throw new Error(`${file.name} is over this server's limit of ${about.max_upload} MB (--max-upload).`);
  }
  const body = new FormData();
  body.append("image", file);
  for (const [name, value] of Object.entries(options)) {
    // An empty field stands for an empty list.
    for (const each of Array.isArray(value) ? ["", ...value] : [value]) body.append(name, each);
  }
  return ask("try", body);
}

function showResult(result, about) {
  const [best, ...others] = result.candidates;
  const image = $("#tried");
  image.onload = () => {
    image.style.setProperty("--aspect", image.naturalWidth / image.naturalHeight);
    $("#shown").hidden = false;
  };
  image.src = result.image;
  $("#caption").textContent = best.caption;
  $("#match").replaceChildren(...matchOf(best, about));
  $("#alternatives").replaceChildren(
    ...others.map((other) =>
      element("li", { className: "spread" }, element("span", { dir: "auto" }, other.caption), scoreOf(other)),
    ),
  );
  $("#no-alternatives").hidden = others.length > 0;
  showAttention(result);
}

function matchOf(best, about) {
  const remark = (text) => element("span", { className: "faint" }, text);
  if (about.no_match) return [remark(`No match scores. ${about.no_match}`)];
  const meter = element("meter", { value: best.match, ariaLabel: "Match" });
  return [`Match ${best.match.toFixed(2)}`, meter, remark("How well it fits the image, from 0 to 1")];
}
