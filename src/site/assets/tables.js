// The graph of tables: all of them, or the neighbours of some.
"use strict";

/** Turns each table's `reads` from positions into the tables themselves, and adds its `readers`. */
function linkTables() {
  for (const table of project.tables) {
    table.reads = table.reads.map((position) => project.tables[position]);
    table.readers = [];
  }
  for (const table of project.tables) table.reads.forEach((read) => read.readers.push(table));
}

/** The marks of a table's last loads that call for a look. */
const troubles = (table) =>
  ["failed", "skipped", "slow", "warned"].filter((mark) => table.flows.some((flow) => flow.marks.includes(mark)));

const troubleBadges = (table) => troubles(table).flatMap((mark) => [" ", badge(mark)]);

function tableCard(table) {
  const flows = table.flows.map((flow) => element("small", {}, "flow ", linkTo(flow)));
  const remarks = flows.length ? flows : [element("small", {}, table.kind)];
  const marks = troubles(table);
  if (marks.length) remarks.push(element("div", {}, ...troubleBadges(table)));
  const className = ["card", table.colour, ...marks.map((mark) => `has-${mark}`)].join(" ");
  return element("div", { className }, linkTo(table, "name"), ...remarks);
}

/** The tables that `way` leads to from `start` in at most `steps` steps, each with its number of steps. */
function within(start, way, steps) {
  const distances = new Map(start.map((table) => [table, 0]));
  for (const [table, distance] of distances) {
    const next = distance < steps ? table[way].filter((other) => !distances.has(other)) : [];
    next.forEach((other) => distances.set(other, distance + 1));
  }
  return distances;
}

function drawTables(graph, cards) {
  const edgesInto = ([table, to]) => table.reads.filter((read) => cards.has(read)).map((read) => ({ from: cards.get(read), to }));
  graph.show([...cards.values()], [...cards].flatMap(edgesInto));
}

function showAllTables(graph) {
  const tables = [...project.tables].sort((one, other) => one.name.localeCompare(other.name));
  part("steps").hidden = true;
  part("lists").replaceChildren();
  drawTables(graph, new Map(tables.map((table) => [table, tableCard(table)])));
}

function neighbourList(id, title, distances) {
  const neighbours = [...distances].filter(([, distance]) => distance > 0);
  neighbours.sort(([one, near], [other, far]) => near - far || one.name.localeCompare(other.name));
  const away = (distance) => (distance > 1 ? [" ", element("span", { className: "quiet" }, `${distance} steps away`)] : []);
  return titledList(id, title, neighbours.map(([table, distance]) => [linkTo(table), ...troubleBadges(table), ...away(distance)]));
}

/** Shows the chosen tables with what they read and feed, as far as the view's `steps` says. Returns the tables shown. */
function showNeighbours(graph, chosen) {
  const wanted = view.read().steps;
  const steps = wanted === "all" ? Infinity : Math.max(1, Number.parseInt(wanted) || 1);
  const [before, after] = ["reads", "readers"].map((way) => within(chosen, way, steps));
  const cards = new Map([...before.keys(), ...after.keys()].map((table) => [table, tableCard(table)]));
  let hasMore = false;
  for (const [distances, way, verb] of [[before, "reads", "reads"], [after, "readers", "feeds"]]) {
    for (const table of distances.keys()) {
      const more = table[way].filter((other) => !cards.has(other)).length;
      if (more) cards.get(table).append(element("small", {}, element("i", {}, `${verb} ${more} more`)));
      hasMore ||= more > 0;
    }
  }
  chosen.forEach((table) => cards.get(table).classList.add("chosen"));

  const farthest = Math.max(1, ...before.values(), ...after.values());
  const offer = (id, isOffered, steps) => Object.assign(part(id), { disabled: !isOffered, onclick: () => view.change({ steps }) });
  offer("nearer", farthest > 1, farthest - 1);
  offer("further", hasMore, farthest + 1);
  offer("farthest", hasMore, "all");
  part("steps").hidden = chosen.length === 0;
  const lists = [neighbourList("reads", "Reads", before), neighbourList("feeds", "Feeds", after)];
  part("lists").replaceChildren(...(chosen.length ? lists : []));
  drawTables(graph, cards);
  return new Set(cards.keys());
}
