// Elements and words. Text only ever enters the page as text nodes.

export const speech = { lang: "en", catalogues: {} };

export function word(key, values = {}) {
  return speech.catalogues[speech.lang][key].replace(/\{(\w+)[^}]*\}/g, (_, name) => values[name]);
}

/** A sentence from the server, in the language that the page has now. */
export function translated(sentence) {
  for (const catalogue of Object.values(speech.catalogues)) {
    const key = Object.keys(catalogue).find((own) => catalogue[own] === sentence);
    if (key) return word(key);
  }
  return sentence;
}

export function make(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== undefined && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export function section(title, ...children) {
  return make("section", {}, make("h3", {}, word(title)), ...children);
}

export function grid(header, rows) {
  const head = make("tr", {}, header.map((cell) => make("th", { scope: "col" }, cell)));
  const body = rows.map((row) => make("tr", {}, row.map((cell) => make("td", {}, cell))));
  return make("div", { class: "scrolls" }, make("table", {}, make("thead", {}, head), make("tbody", {}, body)));
}

export function classOf(model, label) {
  return model.classes.find((own) => own.label === label);
}

export function nameOf(model, label) {
  return classOf(model, label).names[speech.lang];
}

/** No diagnosis is certain. */
export function chance(share) {
  return `${Math.min(99, Math.round(100 * share))}%`;
}
