// What the reviewer has decided, kept in the browser. It knows nothing of the page's elements.
"use strict";

// A decision is { kind: "show", category }, { kind: "alias", title, category } or { kind: "ignore" }.
class Decisions {
  #byPhrase = new Map();
  #undoable = [];
  #phrases;
  #storageKey;
  isKept = true;

  constructor(phrases, storageKey) {
    this.#phrases = phrases;
    this.#storageKey = storageKey;
    this.load();
  }

  load() {
    try {
      this.#byPhrase = new Map(JSON.parse(localStorage.getItem(this.#storageKey)));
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

  // An alias of another suggestion follows what is decided for that one, whichever was decided first.
  of(phrase) {
    let decision = this.#byPhrase.get(phrase);
    const seen = new Set([phrase]);
    while (decision?.kind === "alias" && !seen.has(decision.title)) {
      seen.add(decision.title);
      const main = this.#byPhrase.get(decision.title);
      decision = { kind: "alias", title: main?.title ?? decision.title, category: main?.category || decision.category };
    }
    return decision;
  }

  // An alias stays open while its show has no category, since the table could not take it.
  stateOf(phrase) {
    const decision = this.of(phrase);
    return decision?.kind === "ignore" || decision?.category ? decision.kind : "open";
  }

  // Gives the table that `keywords import` reads.
  rows() {
    const decided = this.#phrases.filter((phrase) => this.stateOf(phrase) !== "open");
    const rows = decided.map((phrase) => {
      const { kind, category = "", title = "" } = this.of(phrase);
      return [phrase, category, title, kind === "ignore" ? "ignore" : ""];
    });
    return [["keyword", "category", "title", "rule"], ...rows];
  }

  #apply(changes) {
    for (const [phrase, decision] of changes) {
      if (decision) this.#byPhrase.set(phrase, decision);
      else this.#byPhrase.delete(phrase);
    }
    try {
      localStorage.setItem(this.#storageKey, JSON.stringify([...this.#byPhrase]));
      this.isKept = true;
    } catch {
      this.isKept = false;
    }
  }
}
