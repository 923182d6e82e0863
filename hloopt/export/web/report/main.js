// The list of stages and kernels, and showing the view that the address names.

const VIEWS = new Map(
  Object.entries({
    totals: totalsView,
    table: tableView,
    row: rowView,
    instruction: instructionView,
    callee: calleeView,
    graph: graphView,
    search: searchView,
    stage: stageView,
    kernel: kernelView,
    output: outputView,
    error: errorView,
  }),
);

function missing(what) {
  throw new Error(`This report has no ${what}.`);
}

function stageEntry(stage, at) {
  const change = at > 0 ? stage.count - data.stages[at - 1].count : 0;
  return {
    ...stage,
    route: { view: "stage", stage: stage.position },
    label: stage.name + (stage.caveats.length ? " *" : ""),
    change: change ? `${change > 0 ? "+" : ""}${change}` : "",
  };
}

// The filter looks at an entry's label, and at how its pipelines and `forms` begin: "ptx" is not "nvptx".
const entries = [
  ...data.stages.map(stageEntry),
  ...data.outputs.filter((each) => each.isListed).map(({ name }) => ({ route: { view: "output", name }, label: name, path: ["back end"] })),
  ...(data.outputError ? [{ route: { view: "error" }, label: "the outputs end here", path: ["back end"], error: true }] : []),
  ...data.kernels.map(([name, excerpts]) => ({ route: { view: "kernel", name }, label: name, path: ["kernels"], forms: excerpts.map(formOf) })),
];
let listed = entries;

const isCurrent = ({ route }, current) => Object.entries(route).every(([key, value]) => current[key] === String(value));

// Long names of passes wrap between their words.
const wrappable = (name) => name.split(/(?<=_)/).map((word) => [word, element("wbr", "")]);

function entryNodes(entry, before) {
  const { route, label, path, position, change, gap, error } = entry;
  const indented = (node, levels) => Object.assign(node, { style: `padding-left: ${10 * levels}px`, title: path.join(" / ") });
  const cells = [element("span", "muted", String(position ?? "")), element("span", "label", wrappable(label)), element("span", "muted", change)];
  entry.node = indented(Object.assign(link(route, cells), { className: error ? "removed" : "" }), path.length + 1);
  const isNewPath = path.length > 0 && path.join() !== before?.path.join();
  return [isNewPath && indented(element("div", "", wrappable(path.at(-1))), path.length), gap && element("div", "gap", "passes that were not dumped"), entry.node];
}

function listEntries() {
  const words = byId("sieve").value.split(/\s+/).map(searched);
  listed = entries.filter(({ label, path, forms = [] }) => {
    const groups = [...path, ...forms].map((each) => each.toLowerCase());
    return words.every((word) => label.toLowerCase().includes(word) || groups.some((each) => each.startsWith(word)));
  });
  const nodes = listed.length ? listed.map((entry, at) => entryNodes(entry, listed[at - 1])) : element("div", "gap", "No stage or kernel matches.");
  byId("entries").replaceChildren(element("section", "", nodes));
  markEntry();
}

function markEntry() {
  const route = currentRoute();
  for (const entry of listed) entry.node.ariaCurrent = isCurrent(entry, route) ? "page" : null;
  byId("entries").querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
}

// To the next or previous of the listed entries, with the view's options.
function step(by) {
  const route = currentRoute();
  const { whole, metadata, filter, form } = route;
  const next = listed[listed.findIndex((entry) => isCurrent(entry, route)) + by];
  if (!next) return;
  const options = next.route.view === route.view ? { whole, metadata, filter, form: next.forms?.includes(form) ? form : null } : {};
  location.hash = address({ ...next.route, ...options });
}

// How far each entry of the browser's history was scrolled, for Back to return there.
const scrolls = new Map();
let visit = null;

async function show() {
  const route = currentRoute();
  const pane = byId("view");
  if (document.body.ariaBusy === "false") scrolls.set(visit, pane.scrollTop);
  if (!history.state) history.replaceState({ visit: Math.random() }, "");
  const mine = (visit = history.state.visit);
  document.body.ariaBusy = "true";
  let view;
  try {
    view = await (VIEWS.get(route.view ?? "totals") ?? missing(`view “${route.view}”`))(route);
  } catch (error) {
    view = { title: "Nothing to show", content: element("p", "error", error.message) };
  }
  if (mine !== visit) return; // the reader has moved on
  byId("place").textContent = view.title;
  document.title = `${view.title} - ${data.title} - hloopt`;
  pane.replaceChildren(element("div", "", element("h1", "", view.title), view.content));
  pane.scrollTop = scrolls.get(visit) ?? 0;
  if (!scrolls.has(visit)) pane.querySelector(".marked")?.scrollIntoView({ block: "center" });
  pane.querySelectorAll(".diagram").forEach(scrollToCentre);
  pane.focus({ preventScroll: true });
  byId("query").value = route.for ?? "";
  byId("menu").ariaExpanded = "false";
  markEntry();
  document.body.ariaBusy = "false";
}

byId("title").textContent = data.title;
byId("sieve").oninput = listEntries;
byId("sieve").onkeydown = ({ key }) => {
  if (key === "Enter") listed[0]?.node.click();
};
byId("query").onkeydown = ({ key, target }) => {
  if (key === "Enter" && searched(target.value)) location.hash = address({ view: "search", for: target.value.trim() });
};
byId("entries").onclick = () => (byId("menu").ariaExpanded = "false");
byId("menu").onclick = ({ target }) => {
  target.ariaExpanded = String(target.ariaExpanded === "false");
  markEntry();
};
window.onkeydown = (event) => {
  const { key, target, metaKey } = event;
  if (metaKey || target.type === "search") return; // with the Command key, [ and ] are Back and Forward
  if (key === "[" || key === "]") step(key === "[" ? -1 : 1);
  if (key === "/") {
    event.preventDefault();
    byId("query").select();
  }
};
window.onhashchange = show;
listEntries();
await show();
