import { $, element } from "./dom.js";

const SHADE = [8, 14, 22];
const DARKEST = 210;

/** A button for each word, which shows the image's cells or the earlier words that led to it. */
export function showAttention({ tokens, image_maps: imageMaps, word_maps: wordMaps }) {
  const canvas = $("#spotlight");
  let pressed = null;

  function show(index) {
    canvas.hidden = index === null || !imageMaps;
    if (!canvas.hidden) drawSpotlight(canvas, imageMaps[index]);
    // A row of weights begins with that of the start token.
    const weights = index === null || !wordMaps ? [] : relative(wordMaps[index]).slice(1, index + 1);
    buttons.forEach((button, place) => button.style.setProperty("--weight", weights[place] ?? 0));
  }

  function press(index) {
    pressed = pressed === index ? null : index;
    buttons.forEach((button, place) => (button.ariaPressed = place === pressed));
    show(pressed);
  }

  const buttons = (imageMaps || wordMaps ? tokens : []).map((token, index) =>
    element("button", {
      textContent: token,
      ariaPressed: false,
      onclick: () => press(index),
      onpointerenter: () => show(index),
      onfocus: () => show(index),
      onpointerleave: () => show(pressed),
      onblur: () => show(pressed),
    }),
  );
  $("#words").replaceChildren(...buttons);
  $("#looking").textContent = imageMaps
    ? "Choose a word. The image stays bright where the model looked."
    : wordMaps
      ? "Choose a word. This model attends to earlier words, which turn yellow."
      : "This model gives no attention maps.";
  show(null);
}

function relative(weights) {
  const largest = Math.max(...weights) || 1;
  return weights.map((weight) => weight / largest);
}

/** One pixel for each cell. The browser smooths them as it stretches the canvas. */
function drawSpotlight(canvas, rows) {
  Object.assign(canvas, { width: rows[0].length, height: rows.length });
  const pixels = relative(rows.flat()).flatMap((weight) => [...SHADE, DARKEST * (1 - weight)]);
  canvas.getContext("2d").putImageData(new ImageData(Uint8ClampedArray.from(pixels), canvas.width), 0, 0);
}
