// Many photos: a table that sorts, and its download.

import { send } from "./api.js";
import { chance, make, nameOf, speech, word } from "./parts.js";
import { messageOf, titleOf } from "./result.js";

const MOST_TOGETHER = 20;

export const isUnanswered = (item) => item.result?.message === "offline";
export const isUnmeasured = (item) => item.leaves?.[0].message === "offline";

function percentOf({ result, leaves }) {
  const measured = (leaves ?? []).filter((leaf) => leaf.status === "ok");
  const total = (figure) => measured.reduce((sum, leaf) => sum + leaf.leaf_area_px * figure(leaf), 0);
  return measured.length ? total((leaf) => leaf.severity_percent) / total(() => 1) : result?.severity_percent;
}

export function batchPanel(batch, model, actions) {
  const { items, order } = batch;
  const done = items.filter((item) => item.result && !item.measuring);
  const columns = [
    { key: "page_photo", value: (item) => item.files[0].name },
    { key: "page_answer", value: (item) => titleOf(item, model) },
    model.diagnoses && { key: "confidence", value: (item) => (item.result.label ? item.result.confidence : undefined), text: chance },
    done.some((item) => percentOf(item) !== undefined) && { key: "page_diseased", value: percentOf, text: (own) => `${own.toFixed(1)}%` },
  ].filter(Boolean);
  const sorted = columns.find((column) => column.key === order.key);
  const rows = sorted ? done.slice().sort((a, b) => order.sign * compare(sorted.value(a), sorted.value(b))) : done;

  const head = columns.map(({ key }) => {
    const sort = () => actions.sort({ key, sign: key === order.key ? -order.sign : 1 });
    const direction = key === order.key ? (order.sign > 0 ? "ascending" : "descending") : undefined;
    return make("th", { scope: "col", "aria-sort": direction }, make("button", { id: `sort-${key}`, class: "quiet", onclick: sort }, word(key)));
  });
  const body = rows.map((item) => {
    const [name, ...others] = columns.map(({ value, text = String }) => (value(item) === undefined ? "" : text(value(item))));
    const open = make("button", { id: `open-${items.indexOf(item)}`, class: "quiet", onclick: () => actions.open(item) }, name);
    const tone = { ok: undefined, error: "error", unsure: "doubt", unfamiliar: "doubt" }[item.result.status];
    return make("tr", { class: tone }, [open, ...others].map((cell) => make("td", {}, cell)));
  });

  const finished = done.length === items.length;
  const button = (key, onclick, kind) => make("button", { id: key, class: kind, onclick }, word(key));
  return make(
    "section",
    { class: "panel", id: "batch" },
    make("h2", { id: "tally", tabindex: -1 }, word(finished ? "page_done" : "page_progress", { done: done.length, count: items.length })),
    !finished && make("progress", { value: done.length, max: items.length, "aria-labelledby": "tally" }),
    finished && make(
      "div",
      { class: "actions" },
      model.diagnoses && items.length <= MOST_TOGETHER && button("page_one_plant", actions.together, "main"),
      done.some((item) => isUnanswered(item) || isUnmeasured(item)) && button("page_retry", actions.retry, "main"),
      model.measures && !model.measures_in_diagnosis && !batch.measured && button("page_measure_all", actions.measure),
      button("page_csv", () => download(rows, model, "csv").catch(actions.failed)),
      button("page_xlsx", () => download(rows, model, "xlsx").catch(actions.failed)),
    ),
    (batch.trouble || done.some(isUnmeasured)) && make("p", { role: "alert" }, word("page_offline")),
    make("div", { class: "scrolls" }, make("table", {}, make("thead", {}, make("tr", {}, head)), make("tbody", {}, body))),
  );
}

function compare(a, b) {
  return typeof a === "string" ? a.localeCompare(b, speech.lang, { numeric: true }) : (a ?? -1) - (b ?? -1);
}

async function download(items, model, kind) {
  const header = ["path", "leaf", "status", "label", "name", "confidence", "severity_percent", "grade", "lesion_count", "scale", "message"];
  const rows = items.flatMap(({ result, leaves }) =>
    (leaves ?? [result]).map((leaf) => {
      const row = { lesion_count: leaf.severity_percent >= 0 && leaf.status === "ok" ? leaf.lesions.length : null, ...leaf };
      if (model.diagnoses) Object.assign(row, { status: result.status === "ok" ? leaf.status : result.status, label: result.label, confidence: result.confidence });
      row.name = result.label && nameOf(model, result.label);
      const troubled = [result, leaf].find((own) => own.message);
      row.message = troubled ? messageOf(troubled) : leaf.from_boxes ? "from boxes" : null;
      return header.map((key) => row[key] ?? null);
    }),
  );
  const file = await send(`/api/table.${kind}`, { method: "POST", body: JSON.stringify([header, ...rows]) });
  const link = make("a", { href: URL.createObjectURL(file), download: `leafwise.${kind}` });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
