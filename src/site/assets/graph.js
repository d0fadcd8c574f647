// Lays cards out in lanes from left to right, and draws the edges between them.
// An edge is {from, to, isIndirect}. Each end is a card, or a row in one.
"use strict";

/** With more edges than this, the cards stand closer and the edges are drawn faintly. */
const DENSE_EDGES = 150;

const cardOf = (end) => end.closest(".card");

/** Each card's lane: after all that feed it, and for a source just before its first reader. */
function lanesOf(cards, edges) {
  const [into, outOf] = ["to", "from"].map((end) => groupBy(edges, (edge) => cardOf(edge[end])));
  const lanes = new Map();
  const place = (card) => {
    if (!lanes.has(card)) {
      // While it is being placed, a circle back to it counts for nothing.
      lanes.set(card, -1);
      lanes.set(card, Math.max(-1, ...(into.get(card) ?? []).map((edge) => place(cardOf(edge.from)))) + 1);
    }
    return lanes.get(card);
  };
  cards.forEach(place);
  for (const card of cards.filter((card) => !into.has(card) && outOf.has(card))) {
    lanes.set(card, Math.min(...outOf.get(card).map((edge) => lanes.get(cardOf(edge.to)))) - 1);
  }
  return lanes;
}

/**
 * Gives each edge a gap in every lane that it crosses, so that it runs behind no card. Edges from one start share their
 * gaps. An edge that closes a circle turns round, and so crosses the lanes of both its ends too.
 */
function addGaps(edges, lanes, laneOf) {
  for (const bundle of groupBy(edges, (edge) => edge.from).values()) {
    const gaps = new Map();
    const gapIn = (lane) => {
      if (!gaps.has(lane)) lane.push(gaps.set(lane, element("div", { className: "gap" })).get(lane));
      return gaps.get(lane);
    };
    for (const edge of bundle) {
      const [from, to] = [edge.from, edge.to].map((end) => laneOf.get(cardOf(end)));
      edge.turnsBack = to <= from;
      edge.gaps = (edge.turnsBack ? lanes.slice(to, from + 1).reverse() : lanes.slice(from + 1, to)).map(gapIn);
    }
  }
}

/** The SVG path through an edge's stops. It crosses each stop level, and bends only between the lanes. */
function pathThrough(stops, turnsBack) {
  const isLeftward = (position) => turnsBack && position > 0 && position < stops.length - 1;
  const curves = stops.slice(1).map((end, position) => {
    const start = stops[position];
    const [startX, startSign] = isLeftward(position) ? [start.left, -1] : [start.right, 1];
    const [endX, endSign] = isLeftward(position + 1) ? [end.right, -1] : [end.left, 1];
    const bend = Math.max(18, Math.abs(endX - startX) / 2);
    return `H${startX} C${startX + startSign * bend} ${start.y} ${endX - endSign * bend} ${end.y} ${endX} ${end.y}`;
  });
  return `M${stops[0].right} ${stops[0].y} ${curves.join(" ")} m-5 -3 l5 3 l-5 3`;
}

/** Sorts each lane by the mean height of its items' neighbours, sweeping to and fro, so that few edges cross. */
function untangle(lanes, hops) {
  const height = new Map();
  const measure = (lane) => lane.forEach((item, position) => height.set(item, position - lane.length / 2));
  lanes.forEach(measure);
  for (const side of [1, 0, 1, 0, 1]) {
    const neighbours = groupBy(hops, (hop) => hop[side]);
    for (const lane of side ? lanes : [...lanes].reverse()) {
      const mean = (item) => {
        const heights = (neighbours.get(item) ?? [[item, item]]).map((hop) => height.get(hop[1 - side]));
        return heights.reduce((sum, one) => sum + one) / heights.length;
      };
      const wanted = new Map(lane.map((item) => [item, mean(item)]));
      measure(lane.sort((one, other) => wanted.get(one) - wanted.get(other)));
    }
  }
}

class Graph {
  constructor(frame) {
    this.frame = frame;
    frame.addEventListener("keydown", (event) => this.move(event));
    frame.addEventListener("focusin", ({ target }) => {
      this.light(target);
      this.enterAt(target);
    });
    frame.addEventListener("mouseover", ({ target }) => this.light(target));
    frame.addEventListener("mouseleave", () => this.light(document.activeElement));
    frame.addEventListener("focusout", () => this.light(frame));
    // A browser restores the page's scroll position after Back, but not the frame's.
    frame.addEventListener("click", () => history.replaceState({ graphScroll: [frame.scrollLeft, frame.scrollTop] }, ""));
    this.resizing = new ResizeObserver(() => this.draw());
  }

  show(cards, edges) {
    this.edges = edges.filter((edge) => cardOf(edge.from) !== cardOf(edge.to));
    [this.into, this.outOf] = ["to", "from"].map((end) => groupBy(this.edges, (edge) => edge[end]));
    const laneOf = lanesOf(cards, this.edges);
    const lanes = Array.from({ length: Math.max(-1, ...laneOf.values()) + 1 }, () => []);
    cards.forEach((card) => lanes[laneOf.get(card)].push(card));
    addGaps(this.edges, lanes, laneOf);
    const hops = this.edges.flatMap(({ from, gaps, to }) =>
      [cardOf(from), ...gaps].map((item, position) => [item, gaps[position] ?? cardOf(to)]),
    );
    untangle(lanes, hops);
    this.canvas = element("div", { className: this.edges.length > DENSE_EDGES ? "canvas dense" : "canvas" });
    this.canvas.innerHTML = `<svg aria-hidden="true">${"<path/>".repeat(this.edges.length)}</svg>`;
    [...this.canvas.firstChild.children].forEach((path, position) => (this.edges[position].path = path));
    this.canvas.append(...lanes.map((lane) => element("div", { className: "lane" }, ...lane)));
    this.frame.replaceChildren(this.canvas);
    this.frame.hidden = cards.length === 0;
    this.frame.querySelectorAll("a").forEach((link) => (link.tabIndex = -1));
    this.light(this.frame);
    this.enterAt(this.frame.querySelector(".chosen a") ?? this.frame.querySelector("a"));
    this.draw();
    this.resizing.disconnect();
    this.resizing.observe(this.canvas);
    if (history.state?.graphScroll) this.frame.scrollTo(...history.state.graphScroll);
    else this.centre(this.frame.querySelector(".chosen") ?? this.frame.querySelector(".card.has-failed"));
  }

  draw() {
    const origin = this.canvas.getBoundingClientRect();
    const span = (item) => {
      const [{ left, right }, { top, height }] = [cardOf(item) ?? item, item].map((part) => part.getBoundingClientRect());
      return { left: left - origin.left, right: right - origin.left, y: top - origin.top + height / 2 };
    };
    // All is measured before anything is changed, so that the page is laid out once.
    const routes = this.edges.map((edge) => [edge.from, ...edge.gaps, edge.to].map(span));
    routes.forEach((stops, position) => {
      const { path, isIndirect, turnsBack } = this.edges[position];
      path.setAttribute("d", pathThrough(stops, turnsBack));
      path.classList.toggle("indirect", Boolean(isIndirect));
    });
  }

  centre(item) {
    const [frame, box] = [this.frame, item ?? this.frame].map((part) => part.getBoundingClientRect());
    this.frame.scrollBy(box.x - frame.x + (box.width - frame.width) / 2, box.y - frame.y + (box.height - frame.height) / 2);
  }

  /** The end of an edge that holds this element. */
  endAt(inner) {
    return this.frame.contains(inner) ? inner.closest(".row, .card") : null;
  }

  /** Lights up all that the element's card or row comes from and feeds. */
  light(inner) {
    const end = this.endAt(inner);
    const start = end ? [end, ...end.querySelectorAll(".row")] : [];
    const before = reach(start, (end) => this.into.get(end)?.map((edge) => edge.from));
    const after = reach(start, (end) => this.outOf.get(end)?.map((edge) => edge.to));
    const paths = this.edges.filter((edge) => before.has(edge.to) || after.has(edge.from)).map((edge) => edge.path);
    this.lit?.forEach((item) => item.classList.remove("lit"));
    this.lit = [...before, ...after].flatMap((end) => [end, cardOf(end)]).concat(paths);
    this.lit.forEach((item) => item.classList.add("lit"));
    this.canvas.classList.toggle("lighting", Boolean(end));
  }

  /** The whole graph is one stop for Tab. */
  enterAt(link) {
    if (this.entry) this.entry.tabIndex = -1;
    this.entry = link?.matches("a") ? link : this.entry;
    if (this.entry) this.entry.tabIndex = 0;
  }

  /** Up and down move within a lane, left and right along an edge. */
  move(event) {
    const end = this.endAt(event.target);
    if (!end || !event.key.startsWith("Arrow") || event.altKey || event.metaKey) return;
    const lane = end.closest(".lane");
    const links = [...lane.querySelectorAll("a")];
    const along = (edges, side, nextLane) => {
      const ends = [end, ...cardOf(end).querySelectorAll(".row")].flatMap((end) => edges.get(end) ?? []);
      return ends.map((edge) => edge[side].querySelector("a")).find(Boolean) ?? nextLane?.querySelector("a");
    };
    const next = {
      ArrowUp: () => links[links.indexOf(event.target) - 1],
      ArrowDown: () => links[links.indexOf(event.target) + 1],
      ArrowLeft: () => along(this.into, "from", lane.previousElementSibling),
      ArrowRight: () => along(this.outOf, "to", lane.nextElementSibling),
    };
    event.preventDefault();
    next[event.key]()?.focus();
  }
}
