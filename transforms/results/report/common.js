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

// A search overlooks case, width and separators. A text that has only separators is looked for as it stands.
function searchable(text) {
  const plain = text.normalize("NFKC").toLowerCase();
  return plain.replace(/[^\p{L}\p{N}]/gu, "") || plain.trim();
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
