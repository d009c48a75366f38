import {
  $, afterSaves, api, bindKeys, el, imageUrl, notify, save, showProgress, signIn,
} from "./review.js";

const SIZE = { cluster: 320, image: 1280 };
const REFILL_AT = { cluster: 2, image: 8 };
const PRELOADED = { cluster: 2, image: 5 };
const ACCURACY_EVERY = 100;
const WAIT_MS = 3000;

let view = { task: "cluster", batch: [] }; // the server's last word, less what was answered since
const unsent = new Set(); // answered here, but not yet known to the server
let refilling = false;
let moving = 0;
let accuracyAt = -Infinity;

function picture(row) {
  const image = el("img", { src: imageUrl(`image/${row}`, SIZE[view.task]), alt: `Image ${row}` });
  image.onerror = async () => {
    const reason = await api(image.src).catch((error) => error.status && error.message);
    image.replaceWith(el("p", {}, view.task === "image" && reason ? reason : "Cannot be shown"));
  };
  return image;
}

function render() {
  for (const question of view.batch.slice(0, PRELOADED[view.task] + 1)) {
    question.pictures ??= question.rows.map(picture);
  }
  const [question] = view.batch;
  const { outcome } = view;
  $("question").className = view.task;
  $("question").dataset.item = question?.item ?? "";
  $("question").replaceChildren(...(question?.pictures ?? []));
  $("question").hidden = Boolean(outcome);
  $("outcome").hidden = !outcome;
  if (outcome) {
    const lines = outcome.lines.map((line) => el("p", {}, line));
    $("verdict").replaceChildren(el("h2", {}, outcome.title), ...lines);
    $("apply").hidden = !outcome.ready;
  }
  for (const stage of $("stages").children) stage.ariaCurrent = stage.id === view.stage ? "step" : null;
  bindKeys(keys());
}

function keys() {
  const key = (names, label, run) => ({ keys: names, label, run });
  const clusters = view.stage === "clusters";
  const asking = !view.outcome;
  return [
    asking && key(["Y", "ArrowRight"], "Yes", () => answer("yes")),
    asking && key(["N", "ArrowLeft"], "No", () => answer("no")),
    asking && clusters && key(["M", "ArrowDown"], "Mixed", () => answer("mixed")),
    key(["U", "Backspace"], "Undo", undo),
    clusters && key(["S"], "Mark the rest as mixed", () => move("skip-clusters")),
    view.stage === "images" && key(["C"], "Calibrate", () => move("calibrate")),
    view.stage === "calibration" && key(["R"], "Back to informative images", () => move("resume")),
  ].filter(Boolean);
}

function report({ stage, done, total }) {
  const count = done.toLocaleString("en");
  if (stage === "images") {
    showProgress(done % ACCURACY_EVERY, ACCURACY_EVERY, `${count} labelled`);
    if (Math.floor(done / ACCURACY_EVERY) > accuracyAt) showAccuracy(done);
  } else {
    const unit = stage === "clusters" ? "clusters" : "random images";
    showProgress(done, total, `${count} of ${total.toLocaleString("en")} ${unit}`);
  }
}

async function showAccuracy(done) {
  accuracyAt = Math.floor(done / ACCURACY_EVERY);
  const { text, levelled_off } = await api("accuracy");
  $("accuracy").textContent = levelled_off ? `${text} Press C to calibrate.` : text;
  $("accuracy").className = levelled_off ? "level" : "";
}

function answer(value) {
  if (moving || !view.batch.length) return;
  const question = view.batch.shift();
  const { task } = view;
  const key = `${task} ${question.item}`;
  unsent.add(key);
  const saving = save("answer", { task, item: question.item, value });
  saving.finally(() => unsent.delete(key)).then((progress) => {
    $("last").dataset.value = value;
    $("last").textContent = `Last saved: ${value}`;
    report(progress);
  });
  notify("");
  render();
  if (view.batch.length <= REFILL_AT[task]) refill();
}

function accept(fresh) {
  const loaded = new Map(fresh.task === view.task ? view.batch.map((q) => [q.item, q]) : []);
  const batch = fresh.batch
    .filter(({ item }) => !unsent.has(`${fresh.task} ${item}`))
    .map((question) => loaded.get(question.item) ?? question);
  view = { ...fresh, batch };
  report(fresh);
  render();
}

async function refill() {
  if (refilling) return;
  refilling = true;
  let pause = WAIT_MS;
  try {
    await afterSaves(async () => {
      accept(await api("next", { task: view.task, queued: view.batch.map((q) => q.item) }));
    });
    if (!view.outcome) pause = 0;
  } finally {
    refilling = false;
    if (!view.batch.length && (!view.outcome || view.outcome.waiting)) setTimeout(refill, pause);
  }
}

/** Change the stage or go back. Answers are ignored meanwhile, so none hits the wrong image. */
function move(path) {
  moving += 1;
  return afterSaves(async () => {
    const fresh = await api(path, {});
    accept(fresh);
    return fresh;
  }).finally(() => (moving -= 1));
}

async function undo() {
  const { undone } = await move("undo");
  $("last").dataset.value = "";
  $("last").textContent = undone.length ? `Undone: ${undone[0]}` : "Nothing to undo";
}

await signIn();
refill();
