// A table's page: the tables around it, or what its chosen column comes from and affects.
"use strict";

/** Turns the positions in the data into the columns themselves, and links them both ways. */
function linkColumns() {
  const columnAt = ([table, position]) => project.tables[table].columns[position];
  for (const table of project.tables) {
    table.influences = table.influences.map(columnAt);
    for (const column of table.columns) {
      const [sources, influences] = [column.sources, column.influences].map((positions) => positions.map(columnAt));
      Object.assign(column, { table, sources, influences, feeds: [], picks: [] });
    }
  }
  for (const table of project.tables) {
    table.influences.forEach((input) => input.picks.push(table));
    for (const column of table.columns) [...column.sources, ...column.influences].forEach((input) => input.feeds.push(column));
  }
}

/** The columns that a column comes from, and as in `lineage --impact`, the columns and the tables' rows that it affects. */
function trace(chosen) {
  const before = reach([chosen], (column) => column.sources);
  const after = reach([chosen], (column) => column.feeds);
  const picked = reach([...after].flatMap((column) => column.picks), (table) => table.readers);
  return { chosen, before, after, picked };
}

function drawColumns(graph, { chosen, before, after, picked }, withInfluences) {
  const cards = new Map();
  const rows = new Map();
  const edges = [];
  /** A column's row in its table's card, or for a table the row that stands for all its rows. */
  const rowOf = (item) => {
    const table = item.table ?? item;
    if (!cards.has(table)) cards.set(table, tableCard(table));
    if (!rows.has(item)) {
      const label = item === table ? element("i", {}, "which rows") : linkTo({ name: item.name, path: columnPath(table, item) });
      const side = item === chosen ? "chosen" : before.has(item) ? "before" : after.has(item) || picked.has(item) ? "after" : "";
      rows.set(item, cards.get(table).appendChild(element("div", { className: `row ${side}` }, label)));
    }
    return rows.get(item);
  };
  const connect = (from, to, isIndirect) => edges.push({ from: rowOf(from), to: rowOf(to), isIndirect });
  rowOf(chosen);
  before.forEach((column) => column.sources.forEach((source) => connect(source, column, false)));
  after.forEach((column) => column.feeds.forEach((fed) => connect(column, fed, !fed.sources.includes(column))));
  after.forEach((column) => column.picks.forEach((table) => connect(column, table, true)));
  picked.forEach((table) => table.readers.forEach((reader) => connect(table, reader, true)));
  const upstream = withInfluences ? new Set([...before].flatMap((column) => [column, column.table])) : before;
  for (const item of upstream) {
    if (withInfluences) item.influences.forEach((column) => connect(column, item, true));
    for (const why of item.unknown) {
      const card = element("div", { className: "card unknown" }, element("b", {}, "unknown"), element("small", {}, why));
      cards.set(card, card);
      edges.push({ from: card, to: rowOf(item), isIndirect: true });
    }
  }
  graph.show([...cards.values()], edges);
}

function listColumns({ chosen, before, after, picked }) {
  const entries = (links) => links.sort((one, other) => one.name.localeCompare(other.name)).map((link) => [linkTo(link)]);
  const others = (columns) => [...columns].filter((column) => column !== chosen);
  const links = (columns) => others(columns).map((column) => ({ name: column.fullName, path: columnPath(column.table, column) }));
  part("lists").replaceChildren(
    titledList("sources", "Columns that it comes from", entries(links(before))),
    titledList("affected-columns", "Columns that it affects", entries(links(after))),
    titledList("affected-rows", "Tables whose rows it affects", entries([...picked])),
  );
}

/** Scrolls to the lineage if its top is out of sight, as it is on a narrow screen or far down a long list of columns. */
function revealLineage() {
  const { top } = part("traced").getBoundingClientRect();
  if (top < 0 || top > window.innerHeight / 2) part("traced").scrollIntoView();
}

function startColumns(table, graph) {
  const buttons = [...document.querySelectorAll("#columns button")];
  const influences = part("influences");
  const choose = (column) => view.change({ column: column?.name }, { replaces: true });
  linkColumns();
  part("gaps").querySelector("ul").append(...project.gaps.map((gap) => element("li", {}, gap)));
  view.watch(["column", "influences", "steps"], (settings) => {
    const chosen = table.columns.find((column) => column.name === settings.column);
    buttons.forEach((button, position) => button.setAttribute("aria-pressed", table.columns[position] === chosen));
    influences.checked = Boolean(settings.influences);
    influences.parentElement.hidden = !chosen;
    part("gaps").hidden = !chosen || project.gaps.length === 0;
    part("shown").textContent = chosen ? chosen.fullName : "Choose a column to trace it.";
    if (!chosen) return void showNeighbours(graph, [table]);
    const traced = trace(chosen);
    part("steps").hidden = true;
    listColumns(traced);
    drawColumns(graph, traced, influences.checked);
  });
  buttons.forEach((button, position) => {
    button.closest("tr").addEventListener("click", () => {
      const wasChosen = button.getAttribute("aria-pressed") === "true";
      choose(wasChosen ? null : table.columns[position]);
      if (!wasChosen) revealLineage();
    });
    button.addEventListener("keydown", (event) => {
      const next = position + { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (!buttons[next]) return;
      event.preventDefault();
      buttons[next].focus();
      choose(table.columns[next]);
    });
  });
  influences.addEventListener("change", () => view.change({ influences: influences.checked && "yes" }, { replaces: true }));
  const goToChosen = () => {
    const button = document.querySelector("#columns [aria-pressed=true]");
    if (!button) return;
    button.focus();
    revealLineage();
  };
  window.addEventListener("hashchange", goToChosen);
  goToChosen();
}
