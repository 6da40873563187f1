// The review of the suggestions. An action is for the selected rows, or else for the current one.
"use strict";

if (byId("phrases")) {
  const NUMBERED_CATEGORIES = 9;
  const TITLES_OFFERED = 30;
  const section = byId("suggestions");
  const list = byId("phrases");
  const dialog = byId("review-dialog");
  const rows = rowsOf("suggestions").map((row, index) => ({ ...row, item: list.children[index] }));
  // All files share one store in some browsers, so the key names the page and the table that it reviews.
  const storageKey = `beam-pipeline review ${data.fingerprint} ${location.pathname}`;
  const decisions = new Decisions(rows.map((row) => row.keyword), storageKey);
  const guessed = rows.map((row) => row.guessed_category).filter(Boolean);
  const categories = new Set([...data.categories, ...guessed]);
  const selected = new Set();
  let shown = rows;
  let current = rows[0];

  const say = (text) => (byId("review-status").textContent = inOrder(text));
  const targets = () => (selected.size ? [...selected] : current ? [current] : []);
  const named = (some) => (some.length === 1 ? some[0].keyword : `${counted(some.length)} suggestions`);
  const guessOf = (row) => (row.guessed_title ? "alias" : row.guessed_category ? `in ${row.guessed_category}` : "none");

  // Drawing

  function wordsFor(decision) {
    if (!decision) return "";
    if (decision.kind === "ignore") return "Ignored";
    if (!decision.category) return `Waits for the category of ${decision.title}`;
    return `✓ ${decision.category}${decision.title ? `, alias of ${decision.title}` : ""}`;
  }

  function isWanted(row, text, guess, state) {
    return row.searched.includes(text) && (!guess || guess === guessOf(row)) && (!state || state === row.state);
  }

  function drawDecisions() {
    for (const row of rows) {
      const decision = decisions.of(row.keyword);
      const words = inOrder(wordsFor(decision));
      row.state = decisions.stateOf(row.keyword);
      if (row.badge.textContent !== words) row.badge.textContent = words;
      if (row.item.dataset.state !== row.state) row.item.dataset.state = row.state;
      if (decision?.category) categories.add(decision.category);
    }
    const decided = rows.filter((row) => row.state !== "open").length;
    Object.assign(byId("review-progress"), { max: rows.length, value: decided });
    byId("review-count").textContent = `${counted(decided)} of ${counted(rows.length)} decided`;
    byId("review-download").disabled = !decided;
    byId("review-unsaved").hidden = decisions.isKept;
    section.querySelector("[data-action=undo]").disabled = !decisions.canUndo;
    drawCategories();
    filter();
  }

  function drawCategories() {
    const line = byId("review-categories");
    for (const category of [...categories].slice(line.children.length, NUMBERED_CATEGORIES)) {
      const number = String(line.children.length + 1);
      const button = element("button", "", categoryKey(category), element("kbd", "", number));
      button.ariaKeyShortcuts = number;
      button.addEventListener("click", () => giveCategory(category));
      line.append(button);
    }
  }

  // A row that the filter hides leaves the selection, so that nothing is decided unseen.
  function filter() {
    const wanted = [searchable(byId("review-text").value), byId("review-guess").value, byId("review-state").value];
    for (const row of rows) {
      row.item.hidden = !isWanted(row, ...wanted);
      if (row.item.hidden) selected.delete(row);
    }
    shown = rows.filter((row) => !row.item.hidden);
    if (!shown.includes(current)) current = shown[0];
    drawSelection();
  }

  function drawSelection() {
    for (const row of rows) {
      row.box.checked = selected.has(row);
      row.item.classList.toggle("selected", selected.has(row));
      row.item.classList.toggle("current", row === current);
    }
    list.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
    current?.item.setAttribute("tabindex", 0);
    byId("review-all").checked = selected.size > 0 && selected.size === shown.length;
    byId("review-all").indeterminate = selected.size > 0 && selected.size < shown.length;
    byId("review-selected").textContent = selected.size ? `${counted(selected.size)} selected` : `${counted(shown.length)} shown`;
  }

  // Moving and selecting

  function goTo(row) {
    current = row ?? current;
    drawSelection();
    if (!current) return list.focus();
    current.item.focus({ preventScroll: true });
    // The next row comes into view too, so that it can be read ahead.
    shown[shown.indexOf(current) + 1]?.item.scrollIntoView({ block: "nearest" });
    current.item.scrollIntoView({ block: "nearest" });
  }

  function selectUpTo(row) {
    const [from, to] = [shown.indexOf(current), shown.indexOf(row)].sort((one, other) => one - other);
    shown.slice(from, to + 1).forEach((one) => selected.add(one));
  }

  function move(steps, isSelecting) {
    const row = shown[Math.max(0, Math.min(shown.indexOf(current) + steps, shown.length - 1))];
    if (row && isSelecting) selectUpTo(row);
    goTo(row);
  }

  function toggle(row) {
    if (row && !selected.delete(row)) selected.add(row);
    drawSelection();
  }

  function selectAll(isOn) {
    selected.clear();
    if (isOn) shown.forEach((row) => selected.add(row));
    drawSelection();
  }

  // Deciding

  function decide(some, decisionOf, words, remark = "") {
    if (!some.length) return say(remark);
    const last = Math.max(...some.map((row) => shown.indexOf(row)));
    const next = shown[last + 1] ?? shown[last];
    decisions.decide(some.map((row) => [row.keyword, decisionOf(row)]));
    selected.clear();
    current = next;
    drawDecisions();
    goTo(current);
    say(`${named(some)}: ${words}. ${remark}`);
  }

  function giveCategory(category) {
    decide(targets(), () => ({ kind: "show", category }), category);
  }

  // Accepting many at once leaves alone what was decided one by one.
  function accept() {
    const all = targets();
    const open = all.length > 1 ? all.filter((row) => row.state === "open") : all;
    const some = open.filter((row) => guessOf(row) !== "none");
    const remarks = [
      open.length > some.length && `No guess to accept for ${named(open.filter((row) => !some.includes(row)))}: pick a category.`,
      all.length > open.length && `${counted(all.length - open.length)} decided before stay as they are.`,
    ];
    const asGuessed = ({ guessed_title: title, guessed_category: category }) =>
      title ? { kind: "alias", title, category } : { kind: "show", category };
    decide(some, asGuessed, "accepted", remarks.filter(Boolean).join(" "));
  }

  function undo() {
    const phrases = new Set(decisions.undo());
    const undone = rows.filter((row) => phrases.has(row.keyword));
    if (!undone.length) return;
    current = undone[0];
    drawDecisions();
    goTo(current);
    say(`${named(undone)}: undone.`);
  }

  // The dialog, for any category and for an alias

  const titleField = byId("dialog-title");
  const categoryField = byId("dialog-category");
  const typed = (field) => field.value.trim().replace(/\s+/g, " ");

  function ask(isAlias) {
    const some = targets();
    if (!some.length) return;
    const known = decisions.of(some[0].keyword);
    byId("dialog-heading").textContent = inOrder(`${named(some)}: ${isAlias ? "an alias of which show?" : "which category?"}`);
    titleField.disabled = titleField.parentElement.hidden = !isAlias;
    titleField.value = isAlias ? (known?.title ?? some[0].guessed_title) : "";
    categoryField.value = isAlias ? known?.category || some[0].guessed_category : "";
    byId("known-categories").replaceChildren(...[...categories].map((category) => new Option(category)));
    offerTitles();
    dialog.showModal();
    (isAlias ? titleField : categoryField).select();
  }

  // A show is one of the table, or another suggestion. Naming it, by any of its keywords, fills its category in.
  function offerTitles() {
    const wanted = searchable(titleField.value);
    const suggested = rows
      .filter((row) => row.state !== "ignore" && !targets().includes(row))
      .map((row) => ({ title: row.keyword, category: decisions.of(row.keyword)?.category, keys: [row.key], isNew: true }));
    const alike = wanted ? [...shows(), ...suggested].filter((show) => show.keys.some((key) => key.includes(wanted))) : [];
    const offered = alike.slice(0, TITLES_OFFERED).map((show) => new Option(show.category ?? "", show.title));
    byId("known-titles").replaceChildren(...offered);
    const exact = alike.filter((show) => show.keys.includes(wanted));
    const show = exact.find((one) => one.category === typed(categoryField)) ?? exact[0];
    if (show?.category) categoryField.value = show.category;
    categoryField.required = !show?.isNew;
    return show;
  }

  function save() {
    const category = typed(categoryField);
    const title = titleField.disabled ? "" : (offerTitles()?.title ?? typed(titleField));
    dialog.close();
    if (!title) return giveCategory(category);
    const decisionOf = (row) => (row.keyword === title ? { kind: "show", category } : { kind: "alias", title, category });
    decide(targets(), decisionOf, `alias of ${title}`);
  }

  // Wiring

  const actions = {
    accept,
    undo,
    category: () => ask(false),
    alias: () => ask(true),
    ignore: () => decide(targets(), () => ({ kind: "ignore" }), "ignored"),
    reopen: () => decide(targets(), () => undefined, "open again"),
  };
  const steps = { arrowdown: 1, j: 1, arrowup: -1, k: -1, pagedown: 10, pageup: -10, end: rows.length, home: -rows.length };
  const keys = {
    x: () => toggle(current),
    " ": () => toggle(current),
    enter: accept,
    "*": () => selectAll(true),
    escape: () => selectAll(false),
    "/": () => byId("review-text").select(),
  };

  function onKey(event) {
    if (dialog.open || event.isComposing || event.altKey) return;
    const key = event.key.toLowerCase();
    const isInList = list.contains(event.target) || event.target === section;
    let act;
    if (event.target.matches("[type=search], select")) {
      if (key === "enter" || (key === "arrowdown" && event.target.type === "search")) act = () => goTo(shown[0]);
    } else if (event.ctrlKey || event.metaKey) {
      act = { a: isInList && keys["*"], z: undo }[key];
    } else if (isInList || (key !== "enter" && key !== " ")) {
      const button = section.querySelector(`[aria-keyshortcuts="${CSS.escape(key)}"]`);
      act = key in steps ? () => move(steps[key], event.shiftKey) : button ? () => button.click() : keys[key];
    }
    if (!act) return;
    event.preventDefault();
    act();
  }

  for (const row of rows) {
    row.key = searchable(row.keyword);
    row.searched = searchable(row.item.textContent);
    row.box = Object.assign(element("input"), { type: "checkbox", tabIndex: -1, ariaLabel: `Select ${inOrder(row.keyword)}` });
    row.badge = element("span", "decision");
    row.item.prepend(row.box);
    row.item.append(row.badge);
    row.item.tabIndex = -1;
    row.item.addEventListener("click", (event) => {
      if (event.shiftKey) selectUpTo(row);
      else if (event.target === row.box) toggle(row);
      current = row;
      drawSelection();
      row.item.focus({ preventScroll: true });
    });
  }
  byId("review-guess").append(new Option("Any guess", ""));
  const guesses = [...new Set(guessed)].map((category) => [`in ${category}`, `Guessed ${inOrder(category)}`]);
  for (const [value, text] of [...guesses, ["alias", "Guessed an alias"], ["none", "No guess"]]) {
    const count = rows.filter((row) => guessOf(row) === value).length;
    if (count) byId("review-guess").append(new Option(`${text} (${counted(count)})`, value));
  }
  for (const button of section.querySelectorAll("[data-action]")) {
    button.addEventListener("click", actions[button.dataset.action]);
  }
  for (const id of ["review-text", "review-guess", "review-state"]) byId(id).addEventListener("input", filter);
  byId("review-all").addEventListener("change", (event) => selectAll(event.target.checked));
  byId("review-download").addEventListener("click", () => downloadCsv("decisions.csv", decisions.rows()));
  byId("dialog-cancel").addEventListener("click", () => dialog.close());
  titleField.addEventListener("input", offerTitles);
  dialog.addEventListener("submit", (event) => {
    event.preventDefault();
    save();
  });
  section.addEventListener("keydown", onKey);
  // A click anywhere in the section, or the link to it, hands it the keyboard.
  section.tabIndex = list.tabIndex = -1;
  // Another tab may review the same page.
  addEventListener("storage", () => {
    decisions.load();
    drawDecisions();
  });
  drawDecisions();
}
