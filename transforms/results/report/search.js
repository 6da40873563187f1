// The search of titles and keywords.
"use strict";

let allShows;

// Gives each title and category with its keywords, the most hit first. They are put together on first use.
function shows() {
  if (allShows) return allShows;
  const byName = new Map();
  function showOf({ title, category }, records) {
    const name = JSON.stringify([title, category]);
    if (!byName.has(name)) byName.set(name, { title, category, records, keywords: [], names: [formsOf(title)] });
    return byName.get(name);
  }
  for (const row of rowsOf("titles")) showOf(row, row.records).users = row.users;
  for (const [index, row] of rowsOf("keywords").entries()) {
    const show = showOf(row, null);
    show.keywords.push({ ...row, mark: data.marks[index] });
    show.names.push(formsOf(row.keyword));
  }
  return (allShows = [...byName.values()]);
}

{
  const SHOWN_AT_ONCE = 50;
  const table = byId("found");
  let found = [];

  // The mark is where the job matched. A result of an older release does not say.
  function marked(example, mark) {
    if (!mark) return [example];
    const [start, length] = mark;
    return [example.slice(0, start), element("mark", "", example.slice(start, start + length)), example.slice(start + length)];
  }

  function keywordLines({ keyword, records, example, mark }) {
    const hits = records ? `${counted(records)} record(s)` : "never hit";
    const name = element("div", "", keyword, " ", element("small", "", data.hasInput ? hits : ""));
    return example ? [name, element("div", "example", ...marked(example, mark))] : [name];
  }

  // One record may have two keywords of a title, so their counts cannot be added up to a total that the page lacks.
  function totalOf(show) {
    if (show.records !== null) return counted(show.records);
    if (data.hasAllTitles) return "0";
    const hit = show.keywords.filter((row) => row.records);
    return hit.length > 1 || !data.hasInput ? "" : counted(hit[0]?.records ?? 0);
  }

  function rowOf(show) {
    const users = element("div", "", element("small", "", show.users ? `${counted(show.users)} user(s)` : ""));
    const keywords = show.keywords.flatMap(keywordLines);
    return element(
      "tr",
      "",
      element("td", "", element("b", "", show.title), element("br"), element("small", "", categoryKey(show.category))),
      element("td", "number", totalOf(show), users),
      element("td", "wide", ...keywords),
    );
  }

  function showMore() {
    const body = table.tBodies[0];
    body.append(...found.slice(body.rows.length, body.rows.length + SHOWN_AT_ONCE).map(rowOf));
    byId("more-found").hidden = body.rows.length === found.length;
  }

  function search() {
    const wanted = formsOf(byId("search").value);
    const isAsked = Boolean(wanted[0]);
    const all = isAsked ? shows().filter((show) => show.names.some((name) => holds(name, wanted))) : [];
    const isExact = (show) => show.names.some((name) => isSame(name, wanted));
    found = [...all.filter(isExact), ...all.filter((show) => !isExact(show))];
    table.tBodies[0].replaceChildren();
    showMore();
    table.hidden = !found.length;
    byId("top-titles").hidden = isAsked;
    const outcome = found.length ? `${counted(found.length)} title(s) found.` : "No title or keyword on this page has that.";
    byId("search-status").textContent = isAsked ? outcome : "";
  }

  whenTyped(byId("search"), search);
  byId("more-found").addEventListener("click", showMore);
}
