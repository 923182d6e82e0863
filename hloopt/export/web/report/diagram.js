// Small graphs, laid out in the page: there are too many to draw ahead with Graphviz.

const BOX = { width: 200, height: 48, across: 214, down: 84, characters: 30, boldCharacters: 27 };
const LANE = 12;
const MOST_BOXES = 150;
const MOST_NEIGHBOURS = 8;

function drawn(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// The centres, and what is within `depth` steps upstream or downstream, nearest first.
function neighbourhood(centres, depth) {
  const found = new Set(centres.slice(0, MOST_BOXES));
  let [upstream, downstream] = [[...found], [...found]];
  for (let step = 0; step < depth; step++) {
    const beyond = (ops, side) => [...new Set(ops.flatMap((op) => op[side].slice(0, MOST_NEIGHBOURS)))].slice(0, MOST_BOXES);
    [upstream, downstream] = [beyond(upstream, "inputs"), beyond(downstream, "users")];
    for (const op of [...upstream, ...downstream]) if (found.size < MOST_BOXES) found.add(op);
  }
  return found;
}

// The sets of instructions that edges join, each with operands before their users.
function components(shown) {
  const seen = new Set();
  return [...shown].flatMap((start) => {
    if (seen.has(start)) return [];
    const members = new Set([start]);
    for (const op of members) {
      seen.add(op);
      for (const next of [...op.inputs, ...op.users]) if (shown.has(next)) members.add(next);
    }
    return [[...members].sort((a, b) => a.number - b.number)];
  });
}

// Ranks from the bottom, each instruction as late as its users allow. A value that passes a rank
// gets a narrow node there, without an `op`, so that no edge runs behind a box.
function ranked(ops) {
  const nodes = new Map();
  const ranks = [];
  const add = (node) => (ranks[node.rank] ??= []).unshift(node);
  for (const op of ops.toReversed()) {
    const users = op.users.filter((user) => nodes.has(user)).map((user) => nodes.get(user));
    const top = Math.max(-1, ...users.map((user) => user.rank)) + 1;
    let lane = [];
    for (let rank = Math.min(top, ...users.map((user) => user.rank + 1)); rank <= top; rank++) {
      const below = [...users.filter((user) => user.rank === rank - 1), ...lane];
      lane = [{ rank, below, value: op, op: rank === top ? op : null, width: rank === top ? BOX.across : LANE }];
      add(lane[0]);
    }
    nodes.set(op, lane[0]);
  }
  return ranks;
}

// Gives each node an `x`, above what it feeds. Nodes that would overlap move as one group.
function spread(rank) {
  for (const node of rank) node.x = node.below.reduce((sum, each) => sum + each.x / node.below.length, 0);
  const groups = [];
  for (const node of rank.sort((a, b) => a.x - b.x)) {
    let group = { nodes: [node], left: node.x - node.width / 2, width: node.width };
    while (groups.length && groups.at(-1).left + groups.at(-1).width > group.left) {
      const last = groups.pop();
      const nodes = [...last.nodes, ...group.nodes];
      const left = (last.left * last.nodes.length + (group.left - last.width) * group.nodes.length) / nodes.length;
      group = { nodes, left, width: last.width + group.width };
    }
    groups.push(group);
  }
  for (let { nodes, left } of groups) for (const node of nodes) node.x = (left += node.width) - node.width / 2;
}

function drawBox(op, { x, y }, isCentre, shown) {
  const clip = (text, most, end = "") => (text.length > most ? `${text.slice(0, most - 1 - end.length)}…${end}` : text);
  const name = clip(op.name, BOX.boldCharacters, op.name.slice(-6)); // its number tells it from others
  const hidden = (ops, noun) => {
    const count = ops.filter((each) => !shown.has(each)).length;
    return count ? [counted(count, noun)] : [];
  };
  const more = [...hidden(op.inputs, "input"), ...hidden(op.users, "user")].join(", ");
  const lines = [name, clip(`${op.opcode} ${op.shape}`, BOX.characters), more && `${more} not shown`];
  return drawn(
    "a",
    { href: address(instructionRoute(op)), class: isCentre ? "centre" : "" },
    drawn("title", {}, [op.text.slice(0, 600), op.source.line].filter(Boolean).join("\n")),
    drawn("rect", { x: x - BOX.width / 2, y, width: BOX.width, height: BOX.height, rx: 6, fill: op.colour }),
    ...lines.map((line, at) => drawn("text", { x, y: y + (more ? 15 : 21) + 14 * at, fill: at < 2 ? "#111" : "#5f6b7a" }, line)),
  );
}

function drawEdge(from, to) {
  const [top, middle] = [from.y + BOX.height, (from.y + BOX.height + to.y) / 2];
  const curve = `M${from.x} ${top}C${from.x} ${middle} ${to.x} ${middle - 6} ${to.x} ${to.y - 6}v6`;
  const isControl = to.op && !to.op.operands.includes(from.value);
  return drawn("path", { d: curve + (to.op ? "m-3 -6l3 6l3 -6" : `v${BOX.height}`), "stroke-dasharray": isControl ? "2 3" : "none" });
}

function drawComponent(ops, centres, shown) {
  const ranks = ranked(ops);
  ranks.forEach(spread);
  const nodes = ranks.flat();
  for (const node of nodes) node.y = (ranks.length - 1 - node.rank) * BOX.down + 18;
  const edges = nodes.flatMap((node) => node.below.map((each) => drawEdge(node, each)));
  const boxes = nodes.filter(({ op }) => op).map((node) => drawBox(node.op, node, centres.has(node.op), shown));
  const left = Math.min(...nodes.map(({ x, width }) => x - width / 2));
  const size = { width: Math.max(...nodes.map(({ x, width }) => x + width / 2)) - left, height: ranks.length * BOX.down };
  const svg = drawn("svg", { ...size, viewBox: `${left} 0 ${size.width} ${size.height}` }, ...edges, ...boxes);
  // It shrinks to fit while its text stays legible, and scrolls beyond that.
  Object.assign(svg.style, { maxWidth: "100%", minWidth: `${0.75 * size.width}px`, height: "auto" });
  return element("div", "diagram", svg);
}

// With a depth of 0 it has just `ops`, and none stands out.
function diagram(ops, depth) {
  const shown = neighbourhood(ops, depth);
  const centres = new Set(depth ? ops : []);
  const isCut = ops.length > MOST_BOXES;
  return [
    isCut && element("p", "muted", `Only the first ${MOST_BOXES} of ${counted(ops.length, "instruction")} are drawn.`),
    components(shown).map((each) => drawComponent(each, centres, shown)),
  ];
}

// A wide graph starts with its topmost centre in the middle.
function scrollToCentre(frame) {
  const box = [...frame.querySelectorAll(".centre")].at(-1) ?? frame.firstChild;
  const [inner, outer] = [box.getBoundingClientRect(), frame.getBoundingClientRect()];
  frame.scrollLeft += inner.x + inner.width / 2 - (outer.x + outer.width / 2);
}
