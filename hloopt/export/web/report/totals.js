// The totals, one table whole, and one row with its instructions.

const FIRST_ROWS = 10;
const LONG_CELL = 28;

// A row has `cells`, and may have a `remark` and a `route` to go to when it is clicked.
function table(columns, rows) {
  const kindOf = (at) => (["number", "line"].includes(columns[at][1]) ? columns[at][1] : "");
  const head = element("tr", "", columns.map(([heading], at) => element("th", kindOf(at), heading)));
  const body = rows.map(({ cells, remark, route }) => {
    const shown = cells.map((cell, at) => element("td", kindOf(at), cell));
    for (const cell of shown) cell.classList.toggle("long", cell.textContent.length > LONG_CELL);
    const row = element("tr", route ? "leads" : "", shown);
    row.onclick = ({ target }) => {
      if (route && !target.closest("a") && getSelection().isCollapsed) location.hash = address(route);
    };
    const below = remark && Object.assign(element("td", "", remark), { colSpan: columns.length });
    return [row, below && element("tr", "remark", below)];
  });
  return rows.length > 0 && element("div", "scrolls", element("table", "", element("thead", "", head), element("tbody", "", body)));
}

const sectionOf = (route) => data.sections.find(({ title }) => title === route.table) ?? missing(`table “${route.table}”`);
const rowOf = (route) => sectionOf(route).rows[route.row - 1] ?? missing(`row ${route.row}`);

function sectionDetails({ title, columns, rows, notes, plot }, limit) {
  const linked = rows.slice(0, limit).map(({ cells, ops, remark }, at) => {
    const route = ops.length > 0 && { view: "row", table: title, row: at + 1 };
    return { cells: [...cells, route && link(route, ops.length.toLocaleString("en"))], remark, route };
  });
  const picture = plot && { src: `data:image/svg+xml,${encodeURIComponent(plot)}`, alt: "Live bytes over the schedule" };
  return [
    picture && Object.assign(element("img", ""), picture),
    table([...columns, ["instructions", "number"]], linked),
    rows.length > limit && element("p", "", link({ view: "table", table: title }, `All ${counted(rows.length, "row")}`)),
    columnMeanings({ title, columns }),
    element("ul", "muted", notes.map((note) => element("li", "", note))),
  ];
}

function totalsView() {
  const headlines = data.sections.filter(({ headline }) => headline).map(({ title, headline }) =>
    element("tr", "", element("th", "", link({ view: "table", table: title }, title)), element("td", "", headline)),
  );
  const filled = data.sections.filter(({ rows, notes }) => rows.length || notes.length);
  const sections = filled.map((each) => [element("h2", "", each.title), sectionDetails(each, FIRST_ROWS)]);
  const guide = element("p", "muted", `${data.origin} Click a row to see its instructions, their passes and their code.`);
  return { title: "Totals", content: [element("table", "", headlines), guide, sections] };
}

function tableView(route) {
  const section = sectionOf(route);
  return { title: section.title, content: [element("p", "", section.headline), sectionDetails(section, Infinity)] };
}

function rowTitle(route) {
  const line = rowOf(route).cells[sectionOf(route).columns.findIndex(([, kind]) => kind === "line")];
  return `${route.table}, row ${route.row}${line ? `: ${line}` : ""}`;
}

async function rowView(route) {
  const [row, { ops }] = [rowOf(route), await program()];
  const content = [
    table(sectionOf(route).columns, [row]),
    element("h2", "", counted(row.ops.length, "instruction")),
    element("p", "", link({ ...route, view: "graph", from: null }, "Their graph")),
    instructionTable(route, row.ops.map((number) => ops[number])),
  ];
  return { title: rowTitle(route), content };
}
