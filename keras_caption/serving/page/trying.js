import { ask } from "./api.js";
import { showAttention } from "./attention.js";
import { $, element, scoreOf, showError } from "./dom.js";
import { Settings } from "./settings.js";

// At this score, a caption is as likely to be another image's as this one's.
const LOW_MATCH = 0.5;

export function startTrying(about) {
  const form = $("#try-settings");
  const settings = new Settings(form, about);
  let file = null;
  let request = null;

  async function caption() {
    request?.abort();
    $("#try-status").textContent = "";
    if (!form.checkValidity()) $("#folded-settings").open = true;
    if (!file || !form.reportValidity()) return;
    const { signal } = (request = new AbortController());
    $("#try-error").textContent = "";
    $("#try-status").textContent = "Captioning…";
    const outcome = await send(file, settings.read(), signal).catch((error) => error);
    if (signal.aborted) return;
    $("#try-status").textContent = "";
    $("#result").hidden = outcome instanceof Error;
    if (outcome instanceof Error) showError($("#try-error"), settings.reworded(outcome.message));
    else showResult(outcome, about);
  }

  function take([chosen]) {
    if (!chosen) return;
    file = copyOf(chosen, about);
    file.catch(() => {}); // `caption` reports it.
    $("#shown").hidden = $("#result").hidden = $("#spotlight").hidden = true;
    showImage(URL.createObjectURL(chosen));
    location.hash = "#try";
    caption();
  }

  form.onchange = caption;
  form.onsubmit = (event) => event.preventDefault();
  $("#file").onchange = ({ target }) => {
    take(target.files);
    target.value = ""; // Or choosing the same file again would do nothing.
  };
  $("#sample").onclick = async () => {
    const response = await fetch($("#sample img").src);
    take([new File([await response.blob()], "sample.jpg")]);
  };
  $("#copy").onclick = copyCaption;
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

/** The clipboard is open only to secure pages. Elsewhere the text is left selected. */
async function copyCaption() {
  const copied = navigator.clipboard?.writeText($("#caption").textContent).then(() => true, () => false);
  if (await copied) return void ($("#try-status").textContent = "Copied.");
  getSelection().selectAllChildren($("#caption"));
  $("#try-status").textContent = "The caption is selected. Copy it with Ctrl+C.";
}

/** A browser refuses to read a chosen file once it has changed on disk. */
async function copyOf(file, about) {
  // A browser that is refused while it still sends may report only a broken connection.
  if (file.size > about.max_upload * 1e6) {
    throw new Error(`${file.name} is over this server's limit of ${about.max_upload} MB (--max-upload).`);
  }
  const content = await file.arrayBuffer().catch(() => {
    throw new Error(`${file.name} cannot be read. Choose it again.`);
  });
  return new File([content], file.name);
}

async function send(file, options, signal) {
  const body = new FormData();
  body.append("image", await file);
  for (const [name, value] of Object.entries(options)) {
    // An empty field stands for an empty list.
    for (const each of Array.isArray(value) ? ["", ...value] : [value]) body.append(name, each);
  }
  return ask("try", body, signal);
}

function showImage(address) {
  const image = $("#tried");
  URL.revokeObjectURL(image.src);
  image.onload = () => {
    image.style.setProperty("--aspect", image.naturalWidth / image.naturalHeight);
    $("#shown").hidden = false;
  };
  image.src = address;
}

function showResult(result, about) {
  const [best, ...others] = result.candidates;
  showImage(result.image); // The browser may not know the file's format.
  $("#caption").textContent = best.caption;
  $("#recognized").hidden = !best.names.length;
  $("#recognized").replaceChildren("Recognized: ", ...best.names.map((name) => element("span", { className: "chip", dir: "auto" }, name)));
  $("#low-match").hidden = Boolean(about.no_match) || best.match >= LOW_MATCH;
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
