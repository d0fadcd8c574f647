// The project's page: narrows its graph and lists, and sorts the flows.
"use strict";

/** The tables that have this name or are loaded by a flow of this name, or else those in whose names the text occurs. */
function tablesNamed(text) {
  const named = (test) => project.tables.filter((table) => [table, ...table.flows].some(({ name }) => test(plain(name))));
  const exact = named((name) => name === text);
  return exact.length ? exact : named((name) => name.includes(text));
}

function startNarrowing(graph) {
  const field = part("narrow");
  const tiles = [...document.querySelectorAll("#counts button")];
  const words = (text) => text.split(" ").filter(Boolean);
  field.addEventListener("input", () => view.change({ near: field.value, steps: "" }, { replaces: true }));
  for (const tile of tiles) {
    const { mark } = tile.dataset;
    tile.addEventListener("click", () => view.change({ mark: view.read().mark === mark ? "" : mark, steps: "" }));
  }
  view.watch(["near", "mark", "steps"], ({ near = "", mark }) => {
    const text = plain(near.trim());
    const isNarrowed = Boolean(text || mark);
    const chosen = tablesNamed(text).filter((table) => !mark || table.flows.some((flow) => flow.marks.includes(mark)));
    let shown = new Set(project.tables);
    if (isNarrowed) shown = showNeighbours(graph, chosen);
    else showAllTables(graph);

    const hasShownTable = (row) => words(row.dataset.tables).some((position) => shown.has(project.tables[position]));
    for (const row of part("flow-list").tBodies[0].rows) {
      // A flow that cannot be planned may have no table, and is then found by its own name.
      const isNear = !text || hasShownTable(row) || (!row.dataset.tables.trim() && plain(row.cells[0].dataset.key).includes(text));
      row.hidden = !isNear || (Boolean(mark) && !words(row.dataset.marks).includes(mark));
    }
    for (const row of part("table-list").tBodies[0].rows) row.hidden = !hasShownTable(row);
    if (field.value !== near) field.value = near;
    tiles.forEach((tile) => tile.setAttribute("aria-pressed", tile.dataset.mark === mark));
    part("shown").textContent = isNarrowed ? `${shown.size} of ${counted(project.tables.length, "table")}` : "";
  });
}

/** Each cell has the value that it sorts by in `data-key`. Rows with an empty key come last, in either direction. */
function startSorting(table) {
  const headers = [...table.tHead.rows[0].cells];
  const rows = [...table.tBodies[0].rows];
  for (const header of headers) {
    header.querySelector("button").addEventListener("click", () => {
      const reversed = { ascending: "descending", descending: "ascending" }[header.getAttribute("aria-sort")];
      view.change({ sort: header.dataset.sort, order: reversed ?? header.dataset.first }, { replaces: true });
    });
  }
  view.watch(["sort", "order"], ({ sort, order }) => {
    const header = headers.find((header) => header.dataset.sort === sort) ?? table.querySelector("[data-sort=status]");
    const isAscending = (order ?? header.dataset.first) === "ascending";
    const keyOf = (row) => row.cells[header.cellIndex].dataset.key;
    const compare = header.dataset.sort === "name" ? new Intl.Collator("en", { numeric: true }).compare : (one, other) => one - other;
    const keyed = rows.filter((row) => keyOf(row) !== "");
    keyed.sort((one, other) => compare(keyOf(one), keyOf(other)) * (isAscending ? 1 : -1));
    table.tBodies[0].append(...keyed, ...rows.filter((row) => keyOf(row) === ""));
    headers.forEach((other) => other.removeAttribute("aria-sort"));
    header.setAttribute("aria-sort", isAscending ? "ascending" : "descending");
  });
}
