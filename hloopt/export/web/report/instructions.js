// Instructions: a list of them, one in detail, their graph, and the search for them.

const PAGE_ROWS = 200;
const LONGEST_SHAPE = 32;
const MOST_BEGINNINGS = 20;
const DEPTHS = [1, 2, 3];
const TIME_NOTE =
  "An instruction's time is for all its runs and all the lines that it serves. " +
  "An estimate leaves out the part of a transfer that overlaps other work.";

// The instructions as objects that point at one another.
function program() {
  return part("instructions", ({ ops, computations, sources }) => {
    const parents = computations.map((name) => ({ name, ops: [], callers: [] }));
    const opsAt = (numbers) => numbers.map((number) => ops[number]);
    ops.forEach((op, number) => Object.assign(op, { number, users: [], source: sources[op.source], parent: parents[op.parent] }));
    for (const op of ops) {
      op.operands = opsAt(op.operands);
      op.inputs = [...new Set([...op.operands, ...opsAt(op.after)])];
      op.called = op.called.map((number) => parents[number]);
      op.parent.ops.push(op);
      for (const input of op.inputs) input.users.push(op);
      for (const callee of op.called) callee.callers.push(op);
    }
    return { ops, byKey: new Map(ops.map((op) => [op.key, op])) };
  });
}

const instructionRoute = (op) => ({ view: "instruction", name: op.key });
const instructionLink = (op) => link(instructionRoute(op), `%${op.name}`);
const instructionOf = async (route) => (await program()).byKey.get(route.name) ?? missing(`instruction %${route.name}`);
const separated = (nodes, by = ", ") => nodes.map((node, at) => [at > 0 && by, node]);
const shortLine = (line) => line?.replace(/.*[\\/]/, "");

function milestoneLink([position, line, kind]) {
  const stage = stageAt(position);
  return link({ view: "stage", stage: position, line, whole: kind === "present" ? 1 : null }, stage.name + stage.gap);
}

// For a collective, also the passes that made those whose place it took.
function madeBy({ history, began }) {
  if (!history.length) return "";
  const firstOfEachPass = [...new Map(began.toReversed().map((each) => [each[0], each])).values()].toReversed();
  const isGuess = history.some((each) => each[4].endsWith("a guess"));
  return [
    milestoneLink(history[0]),
    isGuess && " (a guess)",
    began.length > 0 && [", going back to ", separated(firstOfEachPass.map(milestoneLink))],
  ];
}

function instructionTable(route, ops) {
  const from = Number(route.from) || 0;
  const columns = [
    ["measured", "number", (op) => op.measured],
    ["estimated", "number", (op) => op.estimated],
    ["instruction", "name", instructionLink],
    ["opcode", "text", (op) => op.opcode],
    ["shape", "text", ({ shape }) => (shape.length > LONGEST_SHAPE ? `${shape.slice(0, LONGEST_SHAPE)}…` : shape)],
    ["line", "line", (op) => shortLine(op.source.line)],
    ["made by", "text", madeBy],
    ["code", "text", (op) => op.kernel && kernelLinks(op.kernel).at(-1)],
  ];
  const shown = ops.slice(from, from + PAGE_ROWS);
  const kept = columns.filter(([, , cell]) => shown.some(cell));
  const rest = ops.length - from - shown.length;
  return [
    table(kept, shown.map((op) => ({ cells: kept.map(([, , cell]) => cell(op)), route: instructionRoute(op) }))),
    rest > 0 && element("p", "", link({ ...route, from: from + PAGE_ROWS }, `The next of ${counted(rest, "more instruction")}`)),
    shown.some((op) => op.estimated) && element("p", "muted", TIME_NOTE),
  ];
}

function historyTable(milestones) {
  const columns = [["stage", "number"], ["pass"], ["event"], ["name"], ["details"]];
  const cells = (each) => [String(each[0]), milestoneLink(each), each[2], `%${each[3]}`, each[4]];
  return table(columns, milestones.map((each) => ({ cells: cells(each) })));
}

function pastDetails(op) {
  if (!op.place) return element("p", "", "It belongs to no stage: the module was partitioned only to add up the totals.");
  return [
    element("p", "", madeBy(op)),
    historyTable(op.history),
    op.began.length > 0 && [
      element("p", "", `It goes back to ${counted(op.began.length, "collective")}${op.began.length > MOST_BEGINNINGS ? ", first to these" : ""}:`),
      historyTable(op.began.slice(0, MOST_BEGINNINGS)),
    ],
  ];
}

function calleeDetails(op, callee, at) {
  const rows = callee.ops.slice(0, PAGE_ROWS).map(({ text, source }) => ({ text, note: shortLine(source.line) }));
  const graph = link({ view: "graph", name: op.key, callee: at }, "Its graph");
  const list = link({ view: "callee", name: op.key, callee: at }, `Its ${counted(callee.ops.length, "instruction")}`);
  const rest = callee.ops.length - rows.length;
  return [
    element("h2", "", `Calls %${callee.name}`),
    element("p", "", graph, " · ", list),
    listing(rest ? [...rows, { text: `… and ${rest} more` }] : rows, true),
  ];
}

async function instructionView(route) {
  const op = await instructionOf(route);
  const { callers, name } = op.parent;
  const times = [op.measured && `Measured: ${op.measured}. `, op.estimated && `Estimated: ${op.estimated}. `];
  const inStage = op.place && link({ view: "stage", stage: op.place[0], line: op.place[1], whole: 1 }, `%${name}`);
  const calledBy = callers.length > 0 && [", called by ", separated(callers.slice(0, MOST_NEIGHBOURS).map(instructionLink))];
  const others = callers.length > MOST_NEIGHBOURS && ` and ${callers.length - MOST_NEIGHBOURS} more`;
  const content = [
    element("pre", "", highlighted(op.text)),
    element("p", "", times, "In ", inStage ?? `%${name}`, calledBy, others, "."),
    element("h2", "", "Source"),
    sourceDetails(op.source),
    element("h2", "", "Code"),
    await codeDetails(op),
    element("h2", "", "Made by"),
    pastDetails(op),
    element("h2", "", "Neighbours"),
    element("p", "", link({ view: "graph", name: op.key, depth: 2 }, "A wider graph")),
    diagram([op], 1),
    op.called.map((callee, at) => calleeDetails(op, callee, at)),
  ];
  return { title: `%${op.name}`, content };
}

const calleeOf = async (route) => (await instructionOf(route)).called[route.callee] ?? missing("such computation");

async function calleeView(route) {
  const { name, ops } = await calleeOf(route);
  return { title: `%${name}`, content: instructionTable(route, ops) };
}

async function graphView(route) {
  if (route.callee) {
    const { name, ops } = await calleeOf(route);
    return { title: `Graph of %${name}`, content: diagram(ops, 0) };
  }
  const { ops } = await program();
  const centres = route.table ? rowOf(route).ops.map((number) => ops[number]) : [await instructionOf(route)];
  const depth = DEPTHS.find((each) => each === Number(route.depth)) ?? 1;
  const tabs = DEPTHS.map((each) => tab({ ...route, depth: each }, `Within ${counted(each, "step")}`, each === depth));
  const title = route.table ? `Graph of ${rowTitle(route)}` : `Graph around %${centres[0].name}`;
  return { title, content: [element("div", "controls", tabs), diagram(centres, depth)] };
}

async function searchView(route) {
  const wanted = searched(route.for ?? "");
  const has = (text) => text?.toLowerCase().includes(wanted);
  const { ops } = await program();
  const found = new Set([
    ...ops.filter(({ name }) => name.toLowerCase() === wanted),
    ...ops.filter(({ name }) => has(name)),
    ...ops.filter(({ opcode, shape, source }) => [opcode, shape, source.line, source.opName].some(has)),
  ]);
  const summary = found.size
    ? `Found ${counted(found.size, "instruction")}.`
    : `No instruction of the last stage has “${route.for}” in its name, opcode, shape, source line or op_name.`;
  return { title: `Search for ${route.for}`, content: [element("p", "", summary), instructionTable(route, [...found])] };
}
