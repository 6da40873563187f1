// The review of the suggestions. An action is for the selected rows, or else for the current one.
"use strict";

if (byId("phrases")) {
  const NUMBERED_CATEGORIES = 9;
  const TITLES_OFFERED = 30;
  const section = byId("suggestions");
  const list = byId("phrases");
  const dialog = byId("review-dialog");
  const rows = rowsOf("suggestions").map((row, index) => ({ ...row, item: list.children[index] }));
  // All files share one store in some browsers, so the key names the page. A later run into its folder finds it again.
  const decisions = new Decisions(rows.map((row) => row.keyword), `beam-pipeline decisions ${location.pathname}`);
  const guessed = rows.map((row) => row.guessed_category).filter(Boolean);
  const categories = new Set([...(decisions.view.categories ?? []), ...data.categories, ...guessed]);
  const selected = new Set();
  let shown = rows;
  let current = rows.find((row) => row.keyword === decisions.view.place) ?? rows[0];

  const say = (text) => (byId("review-status").textContent = inOrder(text));
  const targets = () => (selected.size ? [...selected] : current ? [current] : []);
  const named = (some) => (some.length === 1 ? some[0].keyword : `${counted(some.length)} suggestions`);
  const guessOf = (row) => (row.guessed_title ? "alias" : row.guessed_category ? `in ${row.guessed_category}` : "none");

  // Drawing

  function wordsFor(decision) {
    if (!decision) return "";
    if (decision.kind === "ignore") return decision.title ? `Ignored with ${decision.title}` : "Ignored";
    if (!decision.category) return `Waits for the category of ${decision.title}`;
    return `✓ ${decision.category}${decision.title ? `, alias of ${decision.title}` : ""}`;
  }

  function isWanted(row, text, guess, state) {
    return holds(row.searched, text) && (!guess || [guessOf(row), row.shared_cue].includes(guess)) && (!state || state === row.state);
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
    const pending = decisions.pending().length;
    byId("review-pending").textContent = pending ? `${counted(pending)} not downloaded yet` : "";
    byId("review-download").disabled = !decided && !pending;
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
    const wanted = [formsOf(byId("review-text").value), byId("review-guess").value, byId("review-state").value];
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

  // Only the list scrolls, so that the buttons stay under the pointer. The next row shows too, to be read ahead.
  function revealCurrent() {
    const pane = list.getBoundingClientRect();
    const next = shown[shown.indexOf(current) + 1] ?? current;
    list.scrollTop += Math.max(next.item.getBoundingClientRect().bottom - pane.bottom, 0);
    list.scrollTop -= Math.max(pane.top - current.item.getBoundingClientRect().top, 0);
  }

  function goTo(row) {
    current = row ?? current;
    drawSelection();
    if (!current) return list.focus({ preventScroll: true });
    current.item.focus({ preventScroll: true });
    revealCurrent();
    // The number keys keep their categories, and the review its place.
    decisions.view = { place: current.keyword, categories: [...categories].slice(0, NUMBERED_CATEGORIES) };
    decisions.save();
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

  function selectGroup(row) {
    if (!row?.shared_cue) return say("This one shares no cue with others.");
    selected.clear();
    shown.filter((one) => one.shared_cue === row.shared_cue).forEach((one) => selected.add(one));
    drawSelection();
  }

  // Deciding

  function apply(some, decisionOf, words, remarks) {
    const said = remarks.filter(Boolean).join(" ");
    if (!some.length) return say(said);
    const last = Math.max(...some.map((row) => shown.indexOf(row)));
    const next = shown[last + 1] ?? shown[last];
    decisions.decide(some.map((row) => [row.keyword, decisionOf(row)]));
    selected.clear();
    current = next;
    drawDecisions();
    goTo(current);
    say(`${named(some)}: ${words}. ${said}`);
  }

  // An action on many rows leaves alone those that are decided. On one row it says what it has replaced.
  function decide(decisionOf, words) {
    const all = targets();
    const open = all.length > 1 ? all.filter((row) => !decisions.of(row.keyword)) : all;
    const some = open.filter(decisionOf);
    const replaced = some.length === 1 && wordsFor(decisions.of(some[0].keyword));
    apply(some, decisionOf, words, [
      replaced && `It was: ${replaced}.`,
      open.length > some.length && `No guess to accept for ${named(open.filter((row) => !decisionOf(row)))}: pick a category.`,
      all.length > open.length && `${counted(all.length - open.length)} decided before stay as they are. Reopen them to change them.`,
    ]);
  }

  function giveCategory(category) {
    decide(() => ({ kind: "show", category }), category);
  }

  // A show that was made an alias of its own alias would leave both with no category.
  const leadsBack = (title, row) => decisions.lineOf(title).includes(row.keyword);

  function asGuessed(row) {
    const { guessed_title: title, guessed_category: category } = row;
    if (title) return leadsBack(title, row) ? undefined : { kind: "alias", title, category };
    return category ? { kind: "show", category } : undefined;
  }

  function reopen() {
    const wasDownloaded = targets().some((row) => decisions.wasDownloaded(row.keyword));
    const remark = "What you have imported stays in the table until you import another decision.";
    apply(targets(), () => undefined, "open again", [wasDownloaded && remark]);
  }

  const accept = () => decide(asGuessed, "accepted");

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
    byId("dialog-problem").textContent = "";
    offerTitles();
    dialog.showModal();
    (isAlias ? titleField : categoryField).select();
  }

  // A show is one of the table, or another suggestion. Naming it, by any of its keywords, fills its category in.
  function offerTitles() {
    const wanted = formsOf(titleField.value);
    const suggested = rows
      .filter((row) => !targets().includes(row) || targets().length > 1)
      .map((row) => ({ title: row.keyword, category: decisions.of(row.keyword)?.category, names: [row.forms], row }));
    const alike = wanted[0] ? [...shows(), ...suggested].filter((show) => show.names.some((name) => holds(name, wanted))) : [];
    const offered = alike.slice(0, TITLES_OFFERED).map((show) => new Option(show.category ?? "", show.title));
    byId("known-titles").replaceChildren(...offered);
    const exact = alike.filter((show) => show.names.some((name) => isSame(name, wanted)));
    const show = exact.find((one) => one.category === typed(categoryField)) ?? exact[0];
    categoryField.required = !show?.row;
    return show;
  }

  function fillCategory() {
    const show = offerTitles();
    if (show) categoryField.value = show.category ?? "";
    byId("dialog-problem").textContent = "";
  }

  function problemWith(show, title, category) {
    const others = targets().filter((row) => row.keyword !== title);
    if (!others.length) return "A phrase cannot be its own alias. Give it a category.";
    if (!show) return `No show on this page is called ${title}. Save again to make it a new title.`;
    if (show.row?.state === "ignore") return `${title} is ignored. Reopen it first.`;
    if (others.some((row) => leadsBack(title, row))) return `${title} is itself an alias of this one. Reopen it first.`;
    if (others.length < targets().length || category === (show.category ?? "")) return "";
    return show.category ? `${title} is ${show.category}, and so are its aliases.` : `Give that category to ${title} itself, and its aliases follow.`;
  }

  function save() {
    const category = typed(categoryField);
    const show = titleField.disabled ? undefined : offerTitles();
    const title = titleField.disabled ? "" : (show?.title ?? typed(titleField));
    const problem = title && inOrder(problemWith(show, title, category));
    const isConfirmed = !show && problem.includes("Save again") && problem === byId("dialog-problem").textContent;
    if (problem && !isConfirmed) return (byId("dialog-problem").textContent = problem);
    dialog.close();
    if (!title) return giveCategory(category);
    const decisionOf = (row) => (row.keyword !== title ? { kind: "alias", title, category } : category && { kind: "show", category });
    decide(decisionOf, `alias of ${title}`);
  }

  // Wiring

  const actions = {
    accept,
    undo,
    category: () => ask(false),
    alias: () => ask(true),
    ignore: () => decide(() => ({ kind: "ignore" }), "ignored"),
    reopen,
  };
  const steps = { arrowdown: 1, j: 1, arrowup: -1, k: -1, pagedown: 10, pageup: -10, end: rows.length, home: -rows.length };
  const keys = {
    x: () => toggle(current),
    " ": () => toggle(current),
    g: () => selectGroup(current),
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
    if (event.repeat && !(key in steps)) return; // A key that is held down decides only one row.
    act();
    if (list.contains(document.activeElement)) current?.item.scrollIntoView({ block: "nearest" });
  }

  for (const row of rows) {
    row.forms = formsOf(row.keyword);
    row.searched = formsOf(row.item.textContent).map((form, index) => `${row.forms[index]} ${form}`);
    row.box = Object.assign(element("input"), { type: "checkbox", tabIndex: -1, ariaLabel: `Select ${inOrder(row.keyword)}` });
    row.badge = element("span", "decision");
    row.item.prepend(row.box);
    row.item.append(row.badge);
    row.item.tabIndex = -1;
    row.item.addEventListener("mousedown", (event) => event.shiftKey && event.preventDefault()); // It would select text.
    row.item.addEventListener("click", (event) => {
      if (event.shiftKey) selectUpTo(row);
      else if (event.target.matches(".group")) selectGroup(row);
      else if (event.target === row.box) toggle(row);
      current = row;
      drawSelection();
      row.item.focus({ preventScroll: true });
    });
  }
  byId("review-guess").append(new Option("Any guess", ""));
  const guesses = [...new Set(guessed)].map((category) => [`in ${category}`, `Guessed ${inOrder(category)}`]);
  const groups = [...new Set(rows.map((row) => row.shared_cue).filter(Boolean))].map((cue) => [cue, `No guess: ${inOrder(cue)}`]);
  for (const [value, text] of [...guesses, ["alias", "Guessed an alias"], ["none", "No guess"], ...groups]) {
    const count = rows.filter((row) => [guessOf(row), row.shared_cue].includes(value)).length;
    if (count) byId("review-guess").append(new Option(`${text} (${counted(count)})`, value));
  }
  for (const button of section.querySelectorAll("[data-action]")) {
    button.addEventListener("click", actions[button.dataset.action]);
  }
  for (const id of ["review-text", "review-guess", "review-state"]) whenTyped(byId(id), filter);
  byId("review-all").addEventListener("change", (event) => selectAll(event.target.checked));
  byId("review-download").addEventListener("click", () => {
    downloadCsv("decisions.csv", decisions.download());
    drawDecisions();
  });
  byId("dialog-cancel").addEventListener("click", () => dialog.close());
  whenTyped(titleField, fillCategory);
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
  revealCurrent();
}
