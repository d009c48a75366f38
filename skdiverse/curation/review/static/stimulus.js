import { $, afterSaves, api, bindKeys, el, notify, save, showProgress, signIn } from "./review.js";
import { LARGE, SMALL, cropOf, isLoaded, picture, preload, setCrop } from "./pictures.js";

const WAIT_MS = 3000;
const SETTLE_MS = 200; // loading ahead waits until the new pool is painted
const CROP_STEP = 0.05;

let queue = []; // the batch on the screen, and those that load behind it
let progress = null;
let selected = 0;
let retry;
let moving = 0;
const unsent = new Set(); // decided here, but not yet known to the server

const nameOf = ({ round, pool }) => `${round}/${pool}`;
const isHidden = (batch) => Boolean(batch.warning) && !batch.revealed;
const isRejected = (image) => image.rejected || image.flagged || Boolean(image.problem);
const decidable = (batch) => batch.images.filter((image) => !image.fixed);
const isReady = (batch) => batch.images.every((image) => isLoaded(image, SMALL));
const columns = (batch = queue[0]) => Math.ceil(Math.sqrt(batch.images.length));

function render() {
  const [batch] = queue;
  const shown = Boolean(batch) && !isHidden(batch);
  $("pool").hidden = !shown;
  $("pool").dataset.batch = batch ? nameOf(batch) : "";
  $("heading").textContent = batch ? heading(batch) : "";
  $("grid").replaceChildren(...(shown ? batch.images.map(tile) : []));
  if (shown) {
    $("grid").style.setProperty("--columns", columns());
    renderDetail();
  }
  renderMessage(batch);
  renderTally();
  bindKeys(keys(batch));
  loadAhead();
}

function heading({ round, pool, decidedBy }) {
  const notes = [round > 1 && `round ${round}`, decidedBy.length && `decided by ${decidedBy.join(", ")}`];
  return [`Pool ${pool}`, ...notes.filter(Boolean)].join(" · ");
}

function tile(image, index) {
  const badges = el("div", { className: "badges" });
  if (index === 0) badges.append(el("span", {}, image.fixed ? "prototype, decided" : "prototype"));
  if (image.free) badges.append(el("span", { className: "free" }, "copyright-free"));
  const node = el("div", { className: "tile", title: image.caption }, picture(image, SMALL), badges);
  node.classList.toggle("free", Boolean(image.free));
  node.classList.toggle("rejected", isRejected(image));
  node.classList.toggle("flagged", image.flagged);
  node.ariaCurrent = index === selected ? "true" : null;
  node.onclick = (event) => {
    select(index);
    if (!event.shiftKey) toggle();
  };
  node.oncontextmenu = (event) => {
    event.preventDefault();
    select(index);
  };
  return node;
}

function renderTile(index) {
  $("grid").children[index].replaceWith(tile(queue[0].images[index], index));
  renderTally();
}

function renderDetail() {
  const image = queue[0].images[selected];
  $("large").replaceChildren(picture(image, LARGE, () => renderTile(selected)));
  $("caption").textContent = $("caption").title = image.caption;
  const size = image.size && `${image.size.join(" × ")} px`;
  $("name-line").textContent = [image.name, size, image.free].filter(Boolean).join(" · ");
}

function renderTally() {
  const [batch] = queue;
  const images = batch && !isHidden(batch) ? decidable(batch) : [];
  const nAccepted = images.filter((image) => !isRejected(image)).length;
  $("tally").textContent = images.length ? `Keeping ${nAccepted} of ${images.length}` : "";
  $("pool").dataset.ready = images.length > 0 && isReady(batch);
}

function renderMessage(batch) {
  let lines = null;
  if (batch && isHidden(batch)) {
    lines = ["This pool may not be safe for work", `${batch.warning} of its captions were flagged, so its images are hidden.`];
  } else if (!batch && !unsent.size && progress?.batches?.length === 0) {
    lines = progress.done < progress.total
      ? ["Other reviewers hold the rest", "A pool that is left alone for ten minutes comes to you."]
      : ["Every pool is reviewed", "Run skdiverse curate again. If it needs another round, that appears here."];
  }
  $("message").hidden = !lines;
  $("message").className = batch ? "warning" : "";
  lines?.forEach((line, i) => ($("message").children[i].textContent = line));
}

function loadAhead() {
  const list = queue.filter((batch) => !isHidden(batch)).flatMap((batch) => [
    [batch.images[batch === queue[0] ? selected : 0], LARGE],
    ...batch.images.map((image) => [image, SMALL, columns(batch)]),
  ]);
  preload(list, (image) => {
    const index = queue[0] && !isHidden(queue[0]) ? queue[0].images.indexOf(image) : -1;
    if (index >= 0) renderTile(index);
    if (index === selected && !document.querySelector("#large :active")) renderDetail();
  });
}

function keys(batch) {
  const key = (names, label, run, repeat) => ({ keys: names, label, run, repeat });
  const always = [key(["U", "Backspace"], "Undo", undo), key(["G"], "Go to", goTo)];
  if (!batch) return always;
  const rejectAll = key(["X"], "Reject all", () => submit(true));
  if (isHidden(batch)) return [key(["S"], "Show the images", reveal), rejectAll, ...always];
  const arrow = (name, dx, dy) => key([name], "", (event) => {
    if (event.shiftKey) adjustCrop(dx, dy, 0);
    else select(selected + dx + dy * columns());
  }, true);
  return [
    key(["Enter"], "Accept the rest", () => submit(false)),
    key([" "], "Reject", toggle),
    rejectAll,
    ...(batch.images[0].fixed ? [] : [key(["F"], "Flag", flag)]),
    key(["-"], "Smaller crop", () => adjustCrop(0, 0, -1), true),
    key(["+", "="], "Larger", () => adjustCrop(0, 0, 1), true),
    key(["C"], "Reset crop", resetCrop),
    ...[["ArrowLeft", -1, 0], ["ArrowRight", 1, 0], ["ArrowUp", 0, -1], ["ArrowDown", 0, 1]].map((a) => arrow(...a)),
    ...always,
  ];
}

function select(index) {
  if (!queue[0].images[index]) return;
  const before = selected;
  selected = index;
  [before, index].forEach(renderTile);
  $("grid").children[index].scrollIntoView({ block: "nearest" });
  renderDetail();
  loadAhead();
}

/** Change the image at `index`, unless it is only there for comparison. */
function edit(index, change) {
  const image = queue[0].images[index];
  if (image.fixed) return;
  change(image);
  renderTile(index);
  renderDetail();
}

const toggle = () => edit(selected, (image) => {
  image.rejected = !(image.rejected || image.flagged);
  image.flagged = false;
});
const flag = () => edit(0, (image) => (image.rejected = image.flagged = !image.flagged));
const resetCrop = () => edit(selected, (image) => (image.crop = null));
const adjustCrop = (dx, dy, grow) => edit(selected, (image) => {
  if (!image.size) return;
  const [x, y, side] = cropOf(image);
  const step = Math.ceil(CROP_STEP * Math.min(...image.size));
  setCrop(image, x + (dx - grow / 2) * step, y + (dy - grow / 2) * step, side + grow * step);
});

function reveal() {
  queue[0].revealed = true;
  render();
}

function show(batches) {
  const names = batches.map(nameOf);
  queue = [...batches, ...queue.filter((batch) => !names.includes(nameOf(batch)))];
  selected = 0;
  render();
}

function submit(rejectAll) {
  const [batch] = queue;
  if (moving) return;
  // Nobody may accept an image that they cannot have seen.
  if (!rejectAll && !isReady(batch)) return notify("Wait until the images have loaded.");
  if (!rejectAll && decidable(batch).every((image) => image.problem)) {
    return notify("No image of this pool can be read. Restore the files and reload, or press X.");
  }
  const mark = (image) => ({ rejected: rejectAll || isRejected(image), flagged: image.flagged, crop: image.crop });
  const images = Object.fromEntries(decidable(batch).map((image) => [image.id, mark(image)]));
  unsent.add(nameOf(batch));
  save("decide", { batch: [batch.round, batch.pool], images, seen: batch.seen })
    .finally(() => {
      unsent.delete(nameOf(batch));
      setTimeout(refill, queue.length > 1 ? SETTLE_MS : 0);
    })
    .then(report);
  queue.shift();
  notify("");
  queueMicrotask(() => show([])); // by then the decision is on its way
}

function report(counts) {
  progress = counts;
  const [done, total] = [counts.done, counts.total].map((count) => count.toLocaleString("en"));
  showProgress(counts.done, counts.total, `${done} of ${total} pools`);
}

/** Renew our claims and fill up the queue. What is on the screen stays there. */
async function refill() {
  clearTimeout(retry);
  try {
    await afterSaves(async () => {
      const fresh = await api("next", { held: queue.map(({ round, pool }) => [round, pool]) });
      const ours = new Set(fresh.batches.map(nameOf));
      const kept = queue.filter((batch, i) => i === 0 || batch.asked || ours.has(nameOf(batch)));
      const known = new Set([...kept.map(nameOf), ...unsent]);
      queue = [...kept, ...fresh.batches.filter((batch) => !known.has(nameOf(batch)))];
      report(fresh);
      if (kept.length) loadAhead();
      else show([]);
    });
  } finally {
    clearTimeout(retry);
    if (!queue.length) retry = setTimeout(refill, WAIT_MS);
  }
}

/** Go back or elsewhere. Decisions are ignored meanwhile, so that none hits the wrong pool. */
function move(step) {
  moving += 1;
  return afterSaves(step).finally(() => (moving -= 1));
}

const undo = () => move(async () => {
  const { batches, undone, ...counts } = await api("undo", {});
  report(counts);
  notify(batches.length ? "" : "Nothing to undo.");
  // The marks come back as a draft, so that one slip costs one key to mend.
  for (const image of batches[0]?.images ?? []) {
    const value = undone[image.id];
    if (value) Object.assign(image, { rejected: !value.accept, flagged: !!value.flag, crop: value.crop ?? null });
  }
  if (batches.length) show(batches.map((batch) => ({ ...batch, asked: true })));
});

function goTo() {
  const number = prompt("Go to which pool?")?.trim();
  if (!number) return;
  move(async () => {
    const { batches } = await api(`pool?number=${encodeURIComponent(number)}`);
    notify("");
    show(batches.map((batch) => ({ ...batch, asked: true })));
  });
}

await signIn();
render();
refill();
