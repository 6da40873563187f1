// The search of titles and keywords.
"use strict";

let allShows;

// Gives each title and category with its keywords, the most hit first. They are put together on first use.
function shows() {
  if (allShows) return allShows;
  const byName = new Map();
  function showOf({ title, category }, records) {
    const name = JSON.stringify([title, category]);
    if (!byName.has(name)) byName.set(name, { title, category, records, keywords: [], keys: [searchable(title)] });
    return byName.get(name);
  }
  for (const row of rowsOf("titles")) showOf(row, row.records).users = row.users;
  for (const row of rowsOf("keywords")) {
    const show = showOf(row, null);
    show.keywords.push(row);
    show.keys.push(searchable(row.keyword));
  }
  return (allShows = [...byName.values()]);
}

{
  const SHOWN_AT_ONCE = 50;
  const table = byId("found");
  let found = [];

  function marked(example, keyword) {
    const letters = keyword.match(/[\p{L}\p{N}]/gu) ?? [];
    const match = letters.length && new RegExp(letters.join("[^\\p{L}\\p{N}]*"), "iu").exec(example);
    if (!match) return [example];
    return [example.slice(0, match.index), element("mark", "", match[0]), example.slice(match.index + match[0].length)];
  }

  function keywordLines({ keyword, records, example }) {
    const hits = records ? `${counted(records)} record(s)` : "never hit";
    const name = element("div", "", keyword, " ", element("small", "", data.hasInput ? hits : ""));
    return example ? [name, element("div", "example", ...marked(example, keyword))] : [name];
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
    const wanted = searchable(byId("search").value);
    const all = wanted ? shows().filter((show) => show.keys.some((key) => key.includes(wanted))) : [];
    const isExact = (show) => show.keys.includes(wanted);
    found = [...all.filter(isExact), ...all.filter((show) => !isExact(show))];
    table.tBodies[0].replaceChildren();
    showMore();
    table.hidden = !found.length;
    byId("top-titles").hidden = Boolean(wanted);
    const outcome = found.length ? `${counted(found.length)} title(s) found.` : "No title or keyword on this page has that.";
    byId("search-status").textContent = wanted && outcome;
  }

  byId("search").addEventListener("input", search);
  byId("more-found").addEventListener("click", showMore);
}
