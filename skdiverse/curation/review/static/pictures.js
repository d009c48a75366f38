// Loading a pool's images ahead of time, and showing one with its square crop.

import { el, imageUrl } from "./review.js";

export const SMALL = "small";
export const LARGE = "large";
const AT_ONCE = 2; // a browser has six connections to a server, and a save must not wait for one
const SMALLEST_CROP = 16;
const RETRY_MS = 1000;

let wanted = [];
let onLoad;
const loading = new Set();

export const isLoaded = (image, size) => Boolean(image.problem || image[size]);

/** Load `[image, size, columns]` in this order, in place of any earlier wishes. */
export function preload(list, loaded) {
  [wanted, onLoad] = [list, loaded];
  for (const [image, size, columns = 1] of wanted) {
    const name = `${image.id} ${size}`;
    if (loading.size >= AT_ONCE) return;
    if (isLoaded(image, size) || loading.has(name)) continue;
    loading.add(name);
    load(image, size, columns).then(() => {
      loading.delete(name);
      onLoad(image);
      preload(wanted, onLoad);
    });
  }
}

/** No more pixels than the window can show, since the server decodes small JPEGs much faster. */
const pixelsFor = (columns) => 32 * Math.ceil((devicePixelRatio * innerWidth) / 2 / columns / 32);

async function load(image, size, columns) {
  try {
    // An <img> hides the status and the headers. It then finds the file in the browser's cache.
    const src = imageUrl(`image/${image.id}`, pixelsFor(columns));
    const response = await fetch(src);
    if (response.ok) {
      await response.blob();
      const element = el("img", { src, alt: image.caption, draggable: false });
      await element.decode();
      image.size = response.headers.get("X-Full-Size").split("x").map(Number);
      image[size] = element;
      return;
    }
    // A restarted server refuses everything until its new link is opened: no fault of the image.
    const { error } = await response.json();
    if (response.status === 404 || (await fetch("/static/stimulus.css", { cache: "no-store" })).ok) {
      image.problem = error;
      return;
    }
  } catch {
    // The server is away; the image stays on the list.
  }
  await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
}

const clamp = (value, low, high) => Math.round(Math.min(Math.max(value, low), high));

/** The crop that the export will use, as [x, y, side] in pixels of the file. */
export function cropOf({ crop, givenCrop, size: [width, height] }) {
  const largest = Math.min(width, height);
  const centred = [(width - largest) >> 1, (height - largest) >> 1, largest];
  const [x, y, side] = crop ?? givenCrop ?? centred;
  const fitted = Math.min(side, largest);
  return [clamp(x, 0, width - fitted), clamp(y, 0, height - fitted), fitted];
}

export function setCrop(image, x, y, side) {
  const largest = Math.min(...image.size);
  const fitted = clamp(side, Math.min(SMALLEST_CROP, largest), largest);
  image.crop = cropOf({ crop: [x, y, fitted], size: image.size });
}

/** The image at the best size at hand, dimmed outside its crop. `onCrop` makes that draggable. */
export function picture(image, size, onCrop) {
  if (image.problem) return el("p", { className: "problem" }, onCrop ? image.problem : "Unreadable");
  const element = image[size] ?? (image[SMALL] ?? image[LARGE])?.cloneNode();
  if (!element) return el("p", { className: "problem" }, "…");
  const box = el("div", { className: "crop" });
  const frame = el("div", { className: image.fixed ? "picture fixed" : "picture" }, element, box);
  const [width, height] = image.size;
  frame.style.setProperty("--aspect", width / height);
  const place = () => {
    const [x, y, side] = cropOf(image).map((pixels) => 100 * pixels);
    box.style.inset = `${y / height}% ${100 - (x + side) / width}% ${100 - (y + side) / height}% ${x / width}%`;
  };
  place();
  if (onCrop && !image.fixed) makeDraggable(image, frame, box, place, onCrop);
  return frame;
}

function makeDraggable(image, frame, box, place, onCrop) {
  const handle = box.appendChild(el("div", { className: "handle" }));
  box.onpointerdown = (start) => {
    const [x, y, side] = cropOf(image);
    const [width, height] = image.size;
    const scale = width / frame.getBoundingClientRect().width;
    box.setPointerCapture(start.pointerId);
    box.onpointermove = (event) => {
      const dx = (event.clientX - start.clientX) * scale;
      const dy = (event.clientY - start.clientY) * scale;
      if (start.target !== handle) setCrop(image, x + dx, y + dy, side);
      else setCrop(image, x, y, Math.min(side + (dx + dy) / 2, width - x, height - y));
      place();
    };
    box.onlostpointercapture = () => {
      box.onpointermove = null;
      onCrop();
    };
  };
}
