// Names of files and classes reach the page only as text, never as HTML.
const byId = (id) => document.getElementById(id);
const model = JSON.parse(byId("about").textContent);
const token = new URLSearchParams(location.search).get("token");
const AT_ONCE = 3;
const MOST_TRIES = 60;
const MOST_NAMED = 12;
const MOST_CHANCES = 4;

let entries = []; // {file, card, row}, in the order of adding. `row` comes with the answer.
let waiting = [];
let senders = 0;

function add(files) {
  const added = [...files].map((file) => ({ file, card: newCard(file) }));
  byId("answers").prepend(...added.map((entry) => entry.card));
  entries.push(...added);
  waiting.push(...added);
  while (senders < AT_ONCE && waiting.length) sendWaiting();
  showStatus();
}

function newCard(file) {
  const card = byId("card").content.firstElementChild.cloneNode(true);
  const picture = card.querySelector("img");
  picture.onerror = () => {
    picture.hidden = true; // Browsers show no DICOM or TIFF, which the model may still read.
    picture.nextElementSibling.hidden = false;
  };
  picture.src = URL.createObjectURL(file);
  card.querySelector(".name bdi").textContent = file.name;
  return card;
}

async function sendWaiting() {
  senders += 1;
  while (waiting.length) {
    const entry = waiting.shift();
    entry.row = { ...(await ask(entry.file)), path: entry.file.name };
    showAnswer(entry.card, entry.row);
    showStatus();
  }
  senders -= 1;
}

async function ask(file, tries = 1) {
  if (file.size > model.megabytes * 1e6) {
    return { error: `This file is larger than the limit of ${model.megabytes} MB.` };
  }
  const body = new FormData();
  body.append("file", file);
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  try {
    const response = await fetch(`predict?probabilities=${model.task === "labels"}`, { method: "POST", body, headers });
    if (response.status === 503 && tries < MOST_TRIES) {
      await new Promise((resume) => setTimeout(resume, 1000));
      return ask(file, tries + 1);
    }
    const answer = await response.json();
    return response.ok ? answer[0] : { error: answer.detail };
  } catch {
    return { error: "No answer came. Check that this is a file, not a folder, and that the server still runs." };
  }
}

// Never rounded up to certainty.
const percent = (share) => (share >= 0.995 ? "over 99%" : `${Math.round(100 * share)}%`);
const isolated = (name) => `\u2068${name}\u2069`; // Its direction of writing stays its own.
const number = (value) => value.toLocaleString(undefined, { maximumSignificantDigits: 4 });

// The answer, a line beneath it, and a warning.
function wording(row) {
  if (row.error) return ["No answer", "", row.error];
  const warning = row.unfamiliar
    ? "Unfamiliar: this is unlike the images that the model learnt from. Do not rely on the answer."
    : "";
  if (model.task === "number") {
    return [number(row.value), `Probably ${number(row.low)} to ${number(row.high)}`, warning];
  }
  if (model.task === "labels") {
    const chances = model.classes.map((name) => [name, row[`p(${name})`]]).sort((a, b) => b[1] - a[1]);
    const likeliest = chances.slice(0, MOST_CHANCES).map(([name, p]) => `${isolated(name)} ${percent(p)}`);
    return [row.labels || "None of the labels", likeliest.join(", "), warning];
  }
  if (row.label === null) return ["Not sure", "The model leaves this one to a person.", warning];
  return [row.label, `Confidence ${percent(row.confidence)}`, warning];
}

function showAnswer(card, row) {
  const texts = wording(row);
  [".answer", ".detail", ".warning"].forEach((part, place) => {
    Object.assign(card.querySelector(part), { textContent: texts[place], hidden: !texts[place] });
  });
  if (row.label) {
    Object.assign(card.querySelector("meter"), { value: row.confidence, hidden: false });
  }
  card.setAttribute("aria-busy", "false");
}

function showStatus() {
  const rows = entries.filter((entry) => entry.row).map((entry) => entry.row);
  const failed = rows.filter((row) => row.error).length;
  const unfamiliar = rows.filter((row) => row.unfamiliar).length;
  const parts = [`${rows.length - failed} of ${entries.length} answered`];
  if (unfamiliar) parts.push(`${unfamiliar} unfamiliar`);
  if (failed) parts.push(`${failed} could not be read`);
  byId("status").textContent = entries.length ? `${parts.join(", ")}.` : "";
  byId("actions").hidden = !entries.length;
  byId("save").disabled = rows.length < entries.length;
}

// As `unconfound predict` writes it: text that a spreadsheet would run gets an apostrophe.
function cell(value) {
  if (typeof value === "number") return model.task === "number" ? value.toPrecision(7) : value.toFixed(6);
  const text = String(value ?? "").replace(/^(?='*[=+\-@\t\r])/, "'");
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function save() {
  const rows = entries.map(({ row }) => (row.error ? row : { ...row, unfamiliar: row.unfamiliar ?? "unknown" }));
  const columns = rows.some((row) => row.error) ? [...model.columns, "error"] : model.columns;
  const lines = [columns, ...rows.map((row) => columns.map((column) => row[column]))];
  const text = lines.map((line) => `${line.map(cell).join(",")}\n`).join("");
  const mark = /[^\0-\x7f]/.test(text) ? "\ufeff" : ""; // Excel needs it to read UTF-8.
  const href = URL.createObjectURL(new Blob([mark, text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "answers.csv" }).click();
}

function clear() {
  for (const picture of byId("answers").querySelectorAll("img")) URL.revokeObjectURL(picture.src);
  byId("answers").replaceChildren();
  entries = [];
  waiting = [];
  showStatus();
  byId("choose").focus();
}

function describeModel() {
  const named = model.classes.slice(0, MOST_NAMED).map(isolated);
  const rest = model.classes.length - named.length;
  const names = named.join(", ") + (rest ? ` and ${rest} more` : "");
  const verb = { classes: "chooses among", labels: "looks for each of", number: "estimates" }[model.task];
  byId("task").textContent = `It ${verb}: ${names}.`;
  byId("model").textContent = model.name;
  byId("blind").hidden = model.knowsUnfamiliar;
  document.title = `${model.name} · unconfound`;
}

describeModel();
for (const [button, input] of [["choose", "files"], ["photograph", "camera"]]) {
  byId(button).onclick = () => byId(input).click();
  byId(input).onchange = ({ target }) => {
    add(target.files);
    target.value = ""; // so that the same file can be chosen again
  };
}
byId("save").onclick = save;
byId("clear").onclick = clear;
document.addEventListener("paste", (event) => add(event.clipboardData.files));
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") add(event.dataTransfer.files);
  });
}
