// The page's data, and what the search and the review share. Users' text only ever becomes a text node.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const counted = (number) => number.toLocaleString("en-US");

// Gives a table of the data as objects, whose fields its header names.
function rowsOf(name) {
  const [header, ...rows] = data.tables[name];
  return rows.map((row) => Object.fromEntries(header.map((column, index) => [column, row[index]])));
}

// Takes out the marks that change the direction of writing, as text.py does.
const inOrder = (text) => text.replace(/[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]/g, "");

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.map((child) => (typeof child === "string" ? inOrder(child) : child)));
  return made;
}

function categoryKey(category) {
  const colour = data.coloured.indexOf(category);
  return element("span", `key ${colour < 0 ? "other" : `c${colour}`}`, category);
}

// Folds a text to its letters and digits, as the matcher does.
function folded(text) {
  const plain = text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").normalize("NFC").toLowerCase();
  return [...plain].map((character) => VARIANTS.get(character) ?? character).join("").replace(/[^\p{L}\p{N}]/gu, "");
}

const CHINESE_NUMERALS = " 一二三四五六七八九十";
const ROMAN_NUMERALS = ["", "", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"];
const numberOf = (numeral) => Math.max(CHINESE_NUMERALS.indexOf(numeral), ROMAN_NUMERALS.indexOf(numeral), Number(numeral) || 0);

// The matcher also takes & for "and", and several spellings of a season or a sequel. This gives one spelling of each.
function respelt(text) {
  const words = text.normalize("NFKC").toLowerCase().trim().replace(/[ ._](?:and|x)[ ._]/g, " ");
  return words
    .replace(/第(\d+|[一二三四五六七八九十])季|(?<![a-z\d])(?:season ?|s)(\d+)/g, (_, one, other) => `s${numberOf(one ?? other)}`)
    .replace(/(?<=\S[^a-z\d])(?:i[ivx]|iii|vi{0,3})$|(?<=..)[二三四五六七八九]$/, numberOf);
}

// Gives the forms in which a text is compared. One that has only separators is looked for as it stands.
const formsOf = (text) => [folded(text) || text.trim(), folded(respelt(text)) || text.trim()];
const holds = (forms, wanted) => forms[0].includes(wanted[0]) || forms[1].includes(wanted[1]);
const isSame = (forms, wanted) => forms[0] === wanted[0] || forms[1] === wanted[1];

// An input method shows its unfinished letters in the field, and those are not yet what the user means.
function whenTyped(field, act) {
  field.addEventListener("input", (event) => event.isComposing || act());
  field.addEventListener("compositionend", () => act());
}

// The guard is that of transforms/core/spreadsheet.py, whose reader takes it off again.
function csvCell(value) {
  const text = String(value).replace(/^(?='*[ \t\n\f\r]*[=+\-@\t\r＝＋－＠])/, "'");
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

// Excel takes a CSV file for UTF-8 only if it starts with a byte-order mark.
function downloadCsv(name, rows) {
  const lines = rows.map((row) => `${row.map(csvCell).join(",")}\r\n`);
  const link = element("a");
  link.href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv;charset=utf-8" }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

for (const button of document.querySelectorAll("button[data-table]")) {
  const name = button.dataset.table;
  button.addEventListener("click", () => downloadCsv(`${name}.csv`, data.tables[name]));
}
document.documentElement.classList.add("has-scripts");

// A date or a flag does not break at its hyphens.
for (const node of [...document.querySelectorAll("section > p")].flatMap((paragraph) => [...paragraph.childNodes])) {
  const pieces = node.nodeType === Node.TEXT_NODE ? node.data.split(/(\d{4}-\d\d-\d\d|--[a-z_]+)/) : [];
  if (pieces.length > 1) node.replaceWith(...pieces.map((piece, index) => (index % 2 ? element("span", "unbroken", piece) : piece)));
}
