// One answer: the verdict, its pictures, and what lies behind it.

import { chance, classOf, grid, make, nameOf, section, speech, translated, word } from "./parts.js";

const VIEWS = ["photo", "heat_map", "overlay"];

export function sureness(confidence) {
  return word(confidence >= 0.95 ? "page_very_likely" : confidence >= 0.8 ? "page_likely" : "page_possible");
}

export function titleOf(item, model) {
  const { status, label } = item.result;
  if (item.result.message === "offline") return word("page_no_connection");
  if (status !== "ok") return word(`page_${status}`);
  return label ? nameOf(model, label) : word("page_severity");
}

export function messageOf({ status, message }) {
  if (message === "offline") return word("page_offline");
  const own = translated(message);
  return status === "unsure" && own === word("advice_unsure") ? word("page_advice_unsure") : own;
}

/** `actions` are what its buttons do. */
export function resultPanel(item, model, actions) {
  const { result } = item;
  const known = result.label && classOf(model, result.label);
  const tone = known ? (known.healthy ? "healthy" : "") : { ok: "measured", error: "" }[result.status] ?? "doubt";
  const verdict = make(
    "div",
    { class: "verdict" },
    make("p", { class: "hint" }, result.paths ? word("together", { count: result.paths.length }) : item.files[0].name),
    make("h2", { id: "answer", tabindex: -1 }, titleOf(item, model)),
    known && make("p", { class: "sure" }, `${sureness(result.confidence)} · ${chance(result.confidence)}`),
    known?.pathogen && make("p", { class: "hint" }, `${word("pathogen")}: `, make("i", {}, known.pathogen)),
    result.message && make("p", {}, messageOf(result)),
    item.failures?.map((own) => make("p", { class: "hint" }, `${own.path}: ${own.message}`)),
  );
  const details = [
    known?.advice && section("page_advice", make("p", { class: "advice" }, known.advice[speech.lang])),
    severity(item, model),
    candidates(result, model),
    result.message === "offline" && make("button", { onclick: actions.retry }, word("page_retry")),
    result.status === "unsure" && make("button", { class: "main", onclick: actions.addLeaf }, word("page_add_leaf")),
    // A plant's answer is not true of each of its leaves, so it labels none.
    actions.correct && !result.paths && result.candidates?.length > 0 && correction(item, model, actions),
  ].filter(Boolean);
  const shown = figure(item, actions);
  const body = details.length > 0 && make("div", { class: "details" }, details);
  return make("article", { class: `panel result ${tone} ${shown && body ? "pictured" : ""}` }, verdict, shown, body);
}

function figure(item, actions) {
  const views = VIEWS.filter((name) => item.pictures?.[name]);
  if (!views.length) return null;
  const view = item.view ?? (views.includes("overlay") && !item.result.label ? "overlay" : "photo");
  const button = (name) =>
    make("button", { id: `view-${name}`, "aria-pressed": String(name === view), onclick: () => actions.change({ view: name }) }, word(`page_${name}`));
  return make(
    "figure",
    {},
    make("img", { src: item.pictures[view], alt: word(`page_${view}`) }),
    views.length > 1 && make("div", { class: "views" }, views.map(button)),
    view !== "photo" && make("figcaption", { class: "hint" }, word(`page_${view}_hint`)),
  );
}

function candidates(result, model) {
  if (result.status === "unfamiliar") return null;
  const shown = (result.candidates ?? []).filter((own) => own.label !== result.label && own.probability >= 0.005).slice(0, 3);
  const line = ({ label, probability }) =>
    make("li", {}, make("span", {}, nameOf(model, label)), make("b", {}, chance(probability)), make("progress", { value: probability, "aria-hidden": "true" }));
  if (!shown.length) return result.label && section("page_runners_up", make("p", { class: "hint" }, word("page_none_close")));
  return section(result.label ? "page_runners_up" : "page_could_be", make("ol", { class: "candidates" }, shown.map(line)));
}

function severity({ result, leaves, measuring }, model) {
  if (measuring) return section("page_severity", make("p", { class: "waiting" }, word("step_measuring")));
  const own = leaves ?? (result.severity_percent !== undefined || result.grade ? [result] : []);
  const measured = own.filter((leaf) => leaf.status === "ok");
  if (!measured.length) {
    return result.label && own.length > 0 && section("page_severity", make("p", { class: "hint" }, own[0].status === "error" ? messageOf(own[0]) : word("page_not_measured")));
  }
  const keys = ["page_diseased", "page_grade", "page_lesions"];
  const cells = (leaf) => [leaf.severity_percent?.toFixed(1).concat("%"), leaf.grade, leaf.paths ? null : leaf.lesions?.length];
  const tiles = cells(own[0]).map((value, n) => (value ?? false) !== false && make("p", {}, make("b", {}, value), word(keys[n])));
  const rows = own.map((leaf) => [leaf.leaf, ...(leaf.status === "ok" ? cells(leaf) : ["?", "", ""])]);
  return section(
    "page_severity",
    own.length > 1 ? grid(["page_leaf", ...keys].map((key) => word(key)), rows) : make("div", { class: "figures" }, tiles),
    measured[0].scale && make("p", { class: "hint" }, word("on_scale", measured[0])),
    model.caveats[speech.lang].map((sentence) => make("p", { class: "hint" }, sentence)),
  );
}

function correction(item, model, actions) {
  const { label, candidates: ranked } = item.result;
  const nameOrOther = (own) => (classOf(model, own) ? nameOf(model, own) : word("page_other"));
  const said = item.kept && make("p", { id: "kept", tabindex: -1, role: "status" }, item.kept.message ? messageOf(item.kept) : word("page_kept", { name: nameOrOther(item.kept.label) }));
  if (label && !item.correcting) {
    const no = make("button", { id: "correct", onclick: () => actions.change({ correcting: true }, "label") }, word("page_no"));
    const yes = make("button", { id: "confirm", class: "main", onclick: () => actions.correct(label) }, word("page_yes"));
    return section("page_is_it_right", make("div", { class: "actions" }, yes, no), said || make("p", { class: "hint" }, word("page_keeps")));
  }
  const labels = [...new Set([...ranked.map((own) => own.label), ...model.classes.map((own) => own.label), "other"])];
  const options = labels.map((own) => make("option", { value: own, selected: own === item.choice }, nameOrOther(own)));
  const choice = make("select", { id: "label", "aria-label": word("page_what_is_it"), onchange: () => actions.change({ choice: choice.value }) }, make("option", { value: "" }, word("page_pick")), options);
  const save = make("button", { id: "save", class: "main", disabled: !item.choice, onclick: () => actions.correct(item.choice) }, word("page_save"));
  return section("page_what_is_it", choice, save, said || make("p", { class: "hint" }, word("page_keeps")));
}
