// What the other scripts share.
"use strict";

/** The path from this page to the site's folder. */
const root = document.documentElement.dataset.root;

const part = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** The items in `start`, and all that `next` leads to from them. */
function reach(start, next) {
  const reached = new Set(start);
  for (const item of reached) for (const other of next(item) ?? []) reached.add(other);
  return reached;
}

const counted = (count, thing) => `${count} ${thing}${count === 1 ? "" : "s"}`;

const linkTo = ({ name, path }, className = "") => element("a", { href: root + path, className }, name);

const badge = (text, className = text) => element("span", { className: `badge ${className}` }, text);

const columnPath = (table, column) => `${table.path}#column=${encodeURIComponent(column.name)}`;

/** A name as it is compared with what the user types, who may or may not write its quotes. */
const plain = (name) => name.toLowerCase().replace(/["`]/g, "");

/** A list under a heading that counts its entries. Each entry is an array of the parts of its line. */
function titledList(id, title, entries) {
  const heading = element("h3", {}, `${title} `, element("span", { className: "quiet" }, `(${entries.length})`));
  const list = element("ul", { id }, ...entries.map((parts) => element("li", {}, ...parts)));
  return element("section", {}, heading, entries.length ? list : element("p", { className: "quiet" }, "None."));
}

/** What the user has chosen on the page. It is kept in the URL, so that Back, a reload and a shared link all show it. */
const view = {
  watchers: [],

  read: () => Object.fromEntries([...new URLSearchParams(location.hash.slice(1))].filter(([, value]) => value)),

  /** An empty value removes its setting. With `replaces`, Back does not stop at this change. */
  change(changes, { replaces = false } = {}) {
    const settings = Object.entries({ ...this.read(), ...changes }).filter(([, value]) => value);
    history[replaces ? "replaceState" : "pushState"](null, "", `#${new URLSearchParams(settings)}`);
    this.watchers.forEach((watcher) => watcher());
  },

  /** Calls `show` now, and whenever one of these settings changes. */
  watch(names, show) {
    let shown;
    const watcher = () => {
      const settings = this.read();
      const wanted = JSON.stringify(names.map((name) => settings[name]));
      if (wanted === shown) return;
      shown = wanted;
      show(settings);
    };
    this.watchers.push(watcher);
    window.addEventListener("hashchange", watcher);
    watcher();
  },
};
