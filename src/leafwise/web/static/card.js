// The model's card.

import { grid, make, section, speech, word } from "./parts.js";

const share = (value) => (value === null ? "–" : `${(100 * value).toFixed(1)}%`);

export function cardPanel(model, close) {
  const { card } = model;
  const others = Object.entries(card.other_scores ?? {}).map(([name, own]) => [name, own.count, share(own.accuracy)]);
  const credits = [...(card.credits ?? []), ...(card.measuring?.credits ?? [])];
  const list = (lines) => make("ul", {}, [...new Set(lines)].map((line) => make("li", {}, line)));
  return make(
    "div",
    { class: "panel" },
    make("div", { class: "titled" }, make("h2", { id: "card-title" }, model.name === "builtin" ? word("page_builtin") : model.name), make("button", { onclick: close }, word("page_close"))),
    make("p", { class: "advice" }, word("page_caution")),
    others.length > 0 && grid(["test_set", "photos", "accuracy"].map((key) => word(key)), others),
    section("heading_scores", list(model.summary[speech.lang]), make("p", { class: "hint" }, word("verdict_scope"))),
    model.classes.length > 0 && section("page_knows", list(model.classes.map((own) => own.names[speech.lang]))),
    credits.length > 0 && section("page_credits", list(credits.map((own) => `${own.name}: ${own.source} (${own.licence})`))),
  );
}
