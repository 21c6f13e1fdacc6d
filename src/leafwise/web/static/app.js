// What the page holds, and what each of its controls does.

import { Refusal, diagnose, get, post } from "./api.js";
import { batchPanel, isUnanswered, isUnmeasured } from "./batch.js";
import { cardPanel } from "./card.js";
import { make, speech, word } from "./parts.js";
import { resultPanel, titleOf } from "./result.js";

const AT_ONCE = 3;
const $ = (id) => document.getElementById(id);

const [catalogues, models, health] = await Promise.all(["words", "models", "health"].map((name) => get(`/api/${name}`)));
// An item is one answer's files, with whatever is known about them so far.
const state = { model: models[0], batch: null, item: null, adding: false, work: new AbortController() };

function draw(focus) {
  const focused = focus ?? document.activeElement?.id;
  const { model, batch, item } = state;
  const panels = [];
  if (item && batch) panels.push(make("button", { id: "back", onclick: () => show(null, batch.items.includes(item) ? `open-${batch.items.indexOf(item)}` : "tally") }, word("page_back")));
  if (item?.result) panels.push(resultPanel(item, model, itemActions(item)));
  else if (item) panels.push(make("div", { class: "panel" }, make("p", { class: "waiting" }, word("page_looking"))));
  else if (batch) panels.push(batchPanel(batch, model, batchActions(batch)));
  $("output").replaceChildren(...panels);
  document.body.classList.toggle("answered", panels.length > 0);
  // Arrow keys change a list one step at a time, and each step asks anew.
  if (!document.activeElement?.matches("#crop, #model")) $(focused)?.focus({ preventScroll: !focus });
}

let drawing = null;
function drawSoon() {
  drawing ??= setTimeout(() => {
    drawing = null;
    if (!state.item) draw();
  }, 300);
}

function drawControls() {
  document.documentElement.lang = speech.lang;
  for (const element of document.querySelectorAll("[data-word]")) element.textContent = word(element.dataset.word);
  Object.assign($("language"), speech.lang === "zh" ? { textContent: "English", lang: "en" } : { textContent: "中文", lang: "zh" });
  $("privacy").textContent = word(health.collects ? "page_privacy_collects" : "page_privacy");
  const { crops, name } = state.model;
  const option = (value, text, chosen) => make("option", { value, selected: value === chosen }, text);
  const crop = $("crop").value;
  $("crop").replaceChildren(option("", word("page_any_crop")), ...crops.map((own) => option(own.crop, own.names[speech.lang], crop)));
  $("model").replaceChildren(...models.map((own) => option(own.name, own.name === "builtin" ? word("page_builtin") : own.name, name)));
  $("crop-choice").hidden = crops.length < 2;
  $("model-choice").hidden = models.length < 2;
}

function failure(item, error) {
  return { path: item.files[0].name, status: "error", message: error instanceof Refusal ? error.message : "offline" };
}

/** Fills in `item.result`, or with `measure` its `leaves`. An answer to a question since changed is dropped. */
async function ask(item, pictures, measure) {
  const { model, work } = state;
  const together = item.files.length > 1;
  let results;
  try {
    results = measure
      ? await post("measure", item.files, { model: model.name, pictures }, work.signal)
      : await diagnose(item.files, model, { crop: $("crop").value, together, pictures }, work.signal);
  } catch (error) {
    results = [failure(item, error)];
  }
  if (work.signal.aborted) return;
  item.pictures = { ...results[0].pictures, ...item.pictures };
  // Asking again for the pictures must not cost an answer that is already there.
  if (results[0].message === "offline" && (measure ? item.leaves : item.result)) {
    item.measuring = false;
    return;
  }
  if (measure) Object.assign(item, { leaves: results, measuring: false });
  else Object.assign(item, { result: results[0], failures: results.slice(1) });
  if (!model.diagnoses) item.result = results.find((leaf) => leaf.status === "ok") ?? results[0];
}

async function show(item, focus) {
  const { model, work } = state;
  const redraw = (own) => state.item === item && !work.signal.aborted && draw(own);
  state.item = item;
  draw(focus);
  if (!item || item.pictures?.photo) return;
  $("announcement").textContent = word("page_looking");
  await ask(item, true, !model.diagnoses);
  if (work.signal.aborted) return;
  $("announcement").textContent = titleOf(item, model);
  item.measuring = model.measures && !model.measures_in_diagnosis && item.result.status === "ok" && item.files.length === 1;
  redraw("answer");
  if (item.measuring) {
    await ask(item, true, true);
    redraw();
  }
}

async function workThrough(items, measure) {
  const { work } = state;
  const queue = items.values();
  draw("tally");
  const worker = async () => {
    for (const item of queue) {
      if (work.signal.aborted) return;
      await ask(item, false, measure);
      drawSoon();
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, worker));
  if (!work.signal.aborted) $("announcement").textContent = word("page_done", { count: state.batch.items.length });
}

/** `groups` are lists of files, one for each answer. */
function begin(groups) {
  state.work.abort();
  const items = groups.map((files) => ({ files }));
  Object.assign(state, { work: new AbortController(), item: null, batch: items.length > 1 ? { items, order: {} } : null });
  if (state.batch) workThrough(items, !state.model.diagnoses);
  else if (items.length) show(items[0]);
}

function again() {
  begin((state.batch?.items ?? [state.item].filter(Boolean)).map((item) => item.files));
}

function receive(files) {
  if (!files.length) return;
  document.activeElement?.blur();
  if (state.adding && state.item) show({ files: [...state.item.files, ...files] }, "answer");
  else begin([...files].map((file) => [file]));
  state.adding = false;
}

function pick(input, adding = false) {
  state.adding = adding;
  $(input).click();
}

function itemActions(item) {
  const change = (changes, focus) => {
    Object.assign(item, changes);
    draw(focus);
  };
  const correct = async (label) => {
    const kept = await post("corrections", item.files, { model: state.model.name, label }).catch((error) => [failure(item, error)]);
    change({ kept: kept.find((own) => own.status === "ok") ?? kept[0] }, "kept");
  };
  const retry = () => show(Object.assign(item, { result: null }));
  return { change, retry, addLeaf: () => pick("files", true), correct: health.collects && correct };
}

function batchActions(batch) {
  const change = (changes) => {
    Object.assign(batch, changes);
    draw();
  };
  const anew = (chosen, changes, measure) => workThrough(batch.items.filter(chosen).map((item) => Object.assign(item, changes)), measure);
  return {
    sort: (order) => change({ order }),
    failed: () => change({ trouble: true }),
    open: (item) => show(item, "answer"),
    together: () => show((batch.whole ??= { files: batch.items.map((item) => item.files[0]) }), "answer"),
    retry: async () => {
      await anew(isUnanswered, { result: null, leaves: null }, !state.model.diagnoses);
      if (state.batch === batch) await anew(isUnmeasured, { leaves: null, measuring: true }, true);
    },
    measure: () => {
      batch.measured = true;
      anew((item) => item.result.status !== "error", { measuring: true }, true);
    },
  };
}

$("take").onclick = () => pick("camera");
$("choose").onclick = () => pick("files");
for (const input of [$("camera"), $("files")]) {
  input.onchange = () => {
    receive([...input.files]);
    input.value = "";
  };
}
$("crop").onchange = again;
$("model").onchange = () => {
  state.model = models[$("model").selectedIndex];
  drawControls();
  again();
};
$("language").onclick = () => {
  speech.lang = speech.lang === "zh" ? "en" : "zh";
  document.cookie = `leafwise_lang=${speech.lang}; max-age=31536000; samesite=lax`;
  drawControls();
  draw();
};
$("about").onclick = () => {
  $("card").replaceChildren(cardPanel(state.model, () => $("card").close()));
  $("card").showModal();
};
$("card").onclick = (event) => event.target === $("card") && $("card").close();
for (const kind of ["dragover", "dragleave", "drop", "paste"]) {
  document.addEventListener(kind, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", kind === "dragover");
    if (kind !== "drop" && kind !== "paste") return;
    state.adding = false;
    receive([...(event.dataTransfer ?? event.clipboardData).files]);
  });
}

// The token is in a cookie by now, and must not be passed on with the address.
history.replaceState(null, "", "/");
const remembered = document.cookie.match(/leafwise_lang=(en|zh)/)?.[1];
Object.assign(speech, { catalogues, lang: remembered ?? (navigator.language.startsWith("zh") ? "zh" : "en") });
drawControls();
document.body.classList.add("ready");
