// What every page shares: the reviewer's name, saving, keys, progress and notices.

export const $ = (id) => document.getElementById(id);

const RETRY_MS = 1000;
const { project, run: serverRun } = document.body.dataset;
let reviewer = "";
let bindings = [];
let unsaved = 0;
let queue = Promise.resolve();

/** Build an element. Strings among the children become text, never markup. */
export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Resolve with the reviewer's name: from ?reviewer=, from this tab's last visit, or asked for. */
export async function signIn() {
  const given = new URLSearchParams(location.search).get("reviewer")?.trim();
  reviewer = sessionStorage.reviewer || given || (await askName());
  sessionStorage.reviewer = $("reviewer").textContent = reviewer;
  $("reviewer").onclick = async () => {
    sessionStorage.reviewer = await askName();
    location.reload();
  };
  return reviewer;
}

async function askName() {
  const field = $("name");
  field.value = localStorage.reviewer ?? field.value;
  do {
    $("sign-in").showModal();
    field.select();
    await new Promise((resolve) => ($("sign-in").onclose = resolve));
  } while (!field.value.trim());
  return (localStorage.reviewer = field.value.trim());
}

/** GET `path`, or POST `body` to it, and return the answer. Errors carry the HTTP `status`. */
export async function api(path, body) {
  const response = await fetch(path, {
    method: body === undefined ? "GET" : "POST",
    headers: {
      "Content-Type": "application/json",
      "X-Project": project,
      "X-Reviewer": encodeURIComponent(reviewer),
    },
    body: JSON.stringify(body),
  });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

/** Run `step` once every earlier save has ended, so that the server sees them in order. */
export function afterSaves(step) {
  const result = queue.then(step);
  queue = result.catch(() => {});
  return result;
}

/**
 * POST a decision. The page says "Saved" only when the server has it on disk.
 * While the server is away this keeps trying; if the server refuses, the promise rejects.
 */
export function save(path, body) {
  unsaved += 1;
  showStatus("saving", "Saving…");
  return afterSaves(async () => {
    try {
      const answer = await postUntilAnswered(path, body);
      if (unsaved === 1) showStatus("saved", "Saved");
      return answer;
    } catch (error) {
      showStatus("failed", "Not saved");
      error.message = `Not saved: ${error.message}`;
      throw error;
    } finally {
      unsaved -= 1;
    }
  });
}

async function postUntilAnswered(path, body) {
  for (let away = false; ; away = true) {
    try {
      const answer = await api(path, body);
      if (away) notify("");
      return answer;
    } catch (error) {
      if (error.status && ![403, 503].includes(error.status)) throw error;
      showStatus("failed", `${unsaved} not saved`);
      const cause = error.status ? error.message : "The server does not answer: start it again.";
      notify(`${cause} Keep this tab open: it will save as soon as it can.`);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

function showStatus(state, text) {
  $("save-status").dataset.state = state;
  $("save-status").textContent = text;
}

/** Show a message under the header; an empty one hides it. */
export function notify(text) {
  $("notice").textContent = text;
  $("notice").hidden = !text;
}

export function showProgress(done, total, text = `${done} of ${total}`) {
  Object.assign($("progress"), { max: total || 1, value: done });
  $("progress-text").textContent = text;
}

/**
 * Replace the page's keys by `[{keys, label, run, repeat}]`, `keys` as in KeyboardEvent.key.
 * Those with a label become buttons in the footer. A held key acts once, unless `repeat`.
 */
export function bindKeys(list) {
  bindings = list;
  const buttons = list.filter(({ label }) => label).map(({ keys, label, run }) => {
    const onclick = (event) => {
      event.currentTarget.blur();
      run(event);
    };
    return el("button", { onclick }, el("kbd", {}, keys[0] === " " ? "Space" : keys[0]), label);
  });
  $("keys").replaceChildren(...buttons);
}

/** The address of an image at `path`, at most `size` pixels a side. */
export const imageUrl = (path, size) => `${path}?size=${size}&project=${project}&run=${serverRun}`;

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.closest("input, textarea, dialog[open]")) return;
  const pressed = event.key.toLowerCase();
  const binding = bindings.find(({ keys }) => keys.some((key) => key.toLowerCase() === pressed));
  if (!binding) return;
  event.preventDefault();
  if (binding.repeat || !event.repeat) binding.run(event);
});
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  notify(event.reason.message);
});
