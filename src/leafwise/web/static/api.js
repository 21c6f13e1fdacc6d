// Talking to the server, over a Wi-Fi that comes and goes.

const PAUSES_MS = [500, 1500, 4000, 8000];
const TRY_AGAIN = [408, 429, 502, 503];
// Below this confidence, shrinking could have tipped the answer, so the whole photo is asked about.
const CLEAR = 0.9;

export class Refusal extends Error {}

export async function send(path, options = {}) {
  for (let attempt = 0; ; attempt += 1) {
    try {
      const response = await fetch(path, options);
      if (response.ok) return await response.blob();
      if (!TRY_AGAIN.includes(response.status) || attempt === PAUSES_MS.length) {
        throw new Refusal(await response.json().then((own) => own.detail, () => response.statusText));
      }
    } catch (error) {
      if (error instanceof Refusal || options.signal?.aborted || attempt === PAUSES_MS.length) throw error;
    }
    await new Promise((resume) => setTimeout(resume, PAUSES_MS[attempt] * (0.75 + Math.random() / 2)));
  }
}

export async function get(path, options) {
  return JSON.parse(await (await send(path, options)).text());
}

export function post(verb, files, fields, signal) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  for (const file of files) body.append("files", file);
  return get(`/api/${verb}`, { method: "POST", body, signal });
}

export async function diagnose(files, model, fields, signal) {
  const small = [];
  for (const file of files) small.push(await shrunk(file, model.shrink_to));
  const ask = (photos) => post("diagnose", photos, { model: model.name, ...fields }, signal);
  const results = await ask(small);
  const clear = results[0].status === "ok" && results[0].confidence >= CLEAR;
  if (clear || small.every((file, n) => file === files[n])) return results;
  return ask(files).catch(() => results);
}

/** With its short side at `side`. One that the browser cannot read, as with most HEIC, goes as it is. */
export async function shrunk(file, side) {
  const bitmap = side && (await createImageBitmap(file).catch(() => null));
  if (!bitmap) return file;
  const scale = side / Math.min(bitmap.width, bitmap.height);
  let blob = null;
  if (scale < 0.7) {
    let source = bitmap;
    // By halves: in one step, some browsers skip pixels.
    for (let step = 2 ** Math.ceil(Math.log2(1 / scale) - 1); step >= 1; step /= 2) {
      const canvas = document.createElement("canvas");
      [canvas.width, canvas.height] = [bitmap.width, bitmap.height].map((own) => Math.round(own * scale * step));
      const pen = Object.assign(canvas.getContext("2d"), { fillStyle: "#fff", imageSmoothingQuality: "high" });
      pen.fillRect(0, 0, canvas.width, canvas.height);
      pen.drawImage(source, 0, 0, canvas.width, canvas.height);
      source = canvas;
    }
    blob = await new Promise((done) => source.toBlob(done, "image/jpeg", 0.95));
  }
  bitmap.close();
  return blob && blob.size < file.size ? new File([blob], file.name, { type: blob.type }) : file;
}
