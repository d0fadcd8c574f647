// Starts what the page has: search, and one graph.
"use strict";

/** A flow's graph, whose cards are in the page. */
function showSteps(graph) {
  const cards = new Map([...graph.frame.children].map((card) => [card.dataset.id, card]));
  const inputs = (card) => card.dataset.inputs.split(" ").filter(Boolean).map((id) => cards.get(id));
  graph.show([...cards.values()], [...cards.values()].flatMap((to) => inputs(to).map((from) => ({ from, to }))));
}

{
  const graph = new Graph(part("graph"));
  linkTables();
  startSearch(part("search"), part("results"));
  if (part("lineage")) {
    startColumns(project.tables[part("lineage").dataset.table], graph);
  } else if (part("flow-list")) {
    startSorting(part("flow-list"));
    startNarrowing(graph);
  } else {
    showSteps(graph);
  }
}
