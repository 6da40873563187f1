// What the reviewer has decided, kept in the browser. It knows nothing of the page's elements.
"use strict";

// A decision is { kind: "show", category }, { kind: "alias", title, category } or { kind: "ignore" }.
class Decisions {
  #byPhrase = new Map();
  #downloaded = new Map(); // Each phrase's row, as it last went into a download.
  #undoable = [];
  #phrases;
  #storageKey;
  isKept = true;
  view = {}; // What the page wants to find again after a reload.

  constructor(phrases, storageKey) {
    this.#phrases = new Set(phrases);
    this.#storageKey = storageKey;
    this.load();
  }

  load() {
    try {
      const { decided, downloaded, view } = JSON.parse(localStorage.getItem(this.#storageKey)) ?? {};
      this.#byPhrase = new Map(decided);
      this.#downloaded = new Map(downloaded);
      this.view = view ?? {};
    } catch {
      this.isKept = false;
    }
  }

  save() {
    try {
      const stored = { decided: [...this.#byPhrase], downloaded: [...this.#downloaded], view: this.view };
      localStorage.setItem(this.#storageKey, JSON.stringify(stored));
      this.isKept = true;
    } catch {
      this.isKept = false;
    }
  }

  get canUndo() {
    return this.#undoable.length > 0;
  }

  // Takes pairs of a phrase and its decision, which is undefined to reopen it. They are undone together.
  decide(changes) {
    this.#undoable.push(changes.map(([phrase]) => [phrase, this.#byPhrase.get(phrase)]));
    this.#apply(changes);
  }

  // Gives the phrases that it changed.
  undo() {
    const changes = this.#undoable.pop() ?? [];
    this.#apply(changes);
    return changes.map(([phrase]) => phrase);
  }

  // Gives the phrase, the show that it is an alias of, the show that that is an alias of, and so on.
  lineOf(phrase) {
    const line = [phrase];
    for (let title; (title = this.#byPhrase.get(line.at(-1))?.title) && !line.includes(title); ) line.push(title);
    return line;
  }

  // An alias of another suggestion follows what is decided for that one, and has no category until then.
  of(phrase) {
    const own = this.#byPhrase.get(phrase);
    if (own?.kind !== "alias") return own;
    const [lastAlias, title] = this.lineOf(phrase).slice(-2);
    const main = this.#byPhrase.get(title);
    if (main?.kind === "ignore") return { kind: "ignore", title };
    const isOfTheTable = !main && !this.#phrases.has(title);
    return { kind: "alias", title, category: isOfTheTable ? this.#byPhrase.get(lastAlias).category : main?.category };
  }

  stateOf(phrase) {
    const decision = this.of(phrase);
    return decision?.kind === "ignore" || decision?.category ? decision.kind : "open";
  }

  wasDownloaded(phrase) {
    return this.#downloaded.has(phrase);
  }

  // Gives the rows that no download has had yet. Their phrases may have been suggested only by an earlier run.
  pending() {
    const rows = [...this.#byPhrase.keys()].flatMap((phrase) => this.#rowsOf(phrase));
    return rows.filter((row) => this.#downloaded.get(row[0]) !== JSON.stringify(row));
  }

  // Gives the table that `keywords import` reads, and notes that it was downloaded.
  download() {
    const phrases = new Set([...this.#phrases, ...this.pending().map(([phrase]) => phrase)]);
    const rows = [...phrases].flatMap((phrase) => this.#rowsOf(phrase));
    for (const row of rows) this.#downloaded.set(row[0], JSON.stringify(row));
    this.save();
    return [["keyword", "category", "title", "rule"], ...rows];
  }

  #rowsOf(phrase) {
    const state = this.stateOf(phrase);
    if (state === "open") return [];
    const { category, title = "" } = this.of(phrase);
    return [state === "ignore" ? [phrase, "", "", "ignore"] : [phrase, category, title, ""]];
  }

  #apply(changes) {
    for (const [phrase, decision] of changes) {
      if (decision) this.#byPhrase.set(phrase, decision);
      else this.#byPhrase.delete(phrase);
    }
    this.save();
  }
}
