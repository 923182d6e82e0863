const svg = document.querySelector("#canvas svg");
const whole = svg.getAttribute("viewBox");
const box = svg.viewBox.baseVal;
const inGraph = (x, y) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM().inverse());

const chosenId = () => (Object.hasOwn(data.boxes, currentRoute().box ?? "") ? currentRoute().box : null);
let clickedId = null;

function showChosen() {
  svg.querySelector(".chosen")?.classList.remove("chosen");
  const id = chosenId();
  byId("details").hidden = !id;
  if (!id) return;
  const { text, source, event } = data.boxes[id];
  byId(id).classList.add("chosen");
  const change = event && element("p", event[0], event.filter(Boolean).join(": "));
  const close = Object.assign(link({}, "Close"), { id: "close" });
  byId("details").replaceChildren(element("div", "", close, change, element("pre", "", highlighted(text)), sourceDetails(source)));
  if (id !== clickedId) centreOn(byId(id));
  clickedId = null;
}

function centreOn(node) {
  const { left, top, right, bottom } = node.getBoundingClientRect();
  const [from, to] = [inGraph(left, top), inGraph(right, bottom)];
  const [width, height] = [Math.max(900, 1.1 * (to.x - from.x)), Math.max(600, 1.1 * (to.y - from.y))];
  svg.setAttribute("viewBox", `${(from.x + to.x - width) / 2} ${(from.y + to.y - height) / 2} ${width} ${height}`);
}

// By name, an exact one first. Failing that by text, which finds what has no box of its own.
function matches(wanted) {
  const having = (test) => Object.keys(data.boxes).filter((id) => test(data.boxes[id]));
  const exact = having(({ name }) => name.toLowerCase() === wanted);
  const named = new Set([...exact, ...having(({ name }) => name.toLowerCase().includes(wanted))]);
  return named.size ? [...named] : having(({ text }) => text.toLowerCase().includes(wanted));
}

function zoomOut(factor, at = { x: box.x + box.width / 2, y: box.y + box.height / 2 }) {
  box.x = at.x - (at.x - box.x) * factor;
  box.y = at.y - (at.y - box.y) * factor;
  box.width *= factor;
  box.height *= factor;
}

byId("in").onclick = () => zoomOut(1 / 1.5);
byId("out").onclick = () => zoomOut(1.5);
svg.addEventListener("wheel", (event) => {
  event.preventDefault();
  zoomOut(Math.exp(event.deltaY / 500), inGraph(event.clientX, event.clientY));
});
svg.addEventListener("pointermove", (event) => {
  if (!event.buttons) return;
  const scale = svg.getScreenCTM().a;
  box.x -= event.movementX / scale;
  box.y -= event.movementY / scale;
});
svg.addEventListener("click", (event) => {
  const id = event.target.closest(".node, .cluster")?.id;
  if (!Object.hasOwn(data.boxes, id)) return;
  clickedId = id;
  location.hash = address({ box: id });
});
byId("fit").onclick = () => svg.setAttribute("viewBox", whole);

let nextMatch = 0;
byId("search").oninput = () => {
  nextMatch = 0;
  byId("found").textContent = "";
};
byId("search").onkeydown = ({ key, target }) => {
  if (key !== "Enter" || !searched(target.value)) return;
  const ids = matches(searched(target.value));
  const at = nextMatch++ % ids.length;
  byId("found").textContent = ids.length ? `${at + 1} of ${ids.length}` : `Nothing in this graph matches “${target.value}”.`;
  if (!ids.length) return;
  if (ids[at] === chosenId()) centreOn(byId(ids[at]));
  location.hash = address({ box: ids[at] });
};

for (const [kind, colour] of Object.entries(data.legend)) {
  byId("legend").append(element("span", "", kind));
  byId("legend").lastChild.style.background = colour;
}
window.onkeydown = ({ key }) => {
  if (key === "Escape") byId("close")?.click();
};
window.onhashchange = showChosen;
showChosen();
document.body.ariaBusy = "false";
