// Finds flows, steps, tables and columns by the words of their names and descriptions.
"use strict";

const MOST_RESULTS = 30;

function searchEntries() {
  const steps = (flow) =>
    flow.steps.map((step, position) => ({ kind: "step", name: `${flow.name}.${step}`, path: `${flow.path}#step-${position}` }));
  const columns = (table) =>
    table.columns.map((column) => ({
      kind: "column",
      name: column.fullName,
      path: columnPath(table, column),
      description: column.description,
    }));
  const flows = project.flows.map((flow) => ({ ...flow, kind: "flow" }));
  return [...flows, ...project.tables, ...project.flows.flatMap(steps), ...project.tables.flatMap(columns)];
}

/** Names that end in the text come first, then other names, then descriptions. */
function matches(entries, text) {
  const words = plain(text).split(/\s+/).filter(Boolean);
  const rank = (entry) => {
    const name = plain(entry.name);
    if (`.${name}`.endsWith(`.${words.join(" ")}`)) return 0;
    if (words.every((word) => name.includes(word))) return 1;
    const described = `${name} ${plain(entry.description ?? "")}`;
    return words.every((word) => described.includes(word)) ? 2 : null;
  };
  const ranked = groupBy(words.length ? entries : [], rank);
  return [0, 1, 2].flatMap((rank) => ranked.get(rank) ?? []);
}

function startSearch(input, results) {
  let entries;
  let chosen = 0;
  const options = () => [...results.querySelectorAll("a")];
  const choose = (position) => {
    chosen = (position + options().length) % options().length;
    options().forEach((option, other) => option.setAttribute("aria-selected", other === chosen));
    options()[chosen]?.scrollIntoView({ block: "nearest" });
    input.setAttribute("aria-activedescendant", options()[chosen]?.id ?? "");
  };
  const open = (isOpen) => {
    results.hidden = !isOpen;
    input.setAttribute("aria-expanded", isOpen);
  };
  const option = ({ kind, name, path, description }, position) =>
    element(
      "a",
      { href: root + path, id: `result-${position}`, role: "option", tabIndex: -1 },
      badge(kind, ""),
      name,
      element("small", {}, description ?? ""),
    );
  const update = () => {
    const found = matches((entries ??= searchEntries()), input.value);
    const more = found.length - MOST_RESULTS;
    const remark = found.length ? more > 0 && `${more} more; add a word to narrow them.` : "Nothing matches.";
    results.replaceChildren(...found.slice(0, MOST_RESULTS).map(option));
    if (remark) results.append(element("p", { className: "quiet" }, remark));
    open(input.value.trim() !== "");
    choose(0);
  };
  const keys = {
    ArrowDown: () => choose(chosen + 1),
    ArrowUp: () => choose(chosen - 1),
    Enter: () => options()[chosen]?.click(),
    Escape: () => input.blur(),
  };
  input.addEventListener("input", update);
  input.addEventListener("focus", update);
  input.addEventListener("blur", () => open(false));
  input.addEventListener("keydown", (event) => {
    if (!keys[event.key]) return;
    event.preventDefault();
    keys[event.key]();
  });
  // A click must reach its result before the list closes.
  results.addEventListener("mousedown", (event) => event.preventDefault());
  results.addEventListener("click", () => input.blur());
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input[type=search]")) return;
    event.preventDefault();
    input.select();
    input.focus();
  });
}
