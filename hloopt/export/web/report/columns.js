// What the headings of the totals mean, for a reader who has not seen the manual.

const MEANINGS = {
  Time: {
    measured: "The time in one step, from the profile.",
    estimated: "The time in one step, by a model of the machine. Nothing was run for it.",
    bytes: "What is read from memory and written to it.",
    fwd: "The part of the time that is in the forward pass.",
    bwd: "The part that is in the backward pass.",
    remat: "The part that computes forward values again, for the backward pass.",
    bound: "What limits most of it: compute, memory, the link to other devices, or the latency of starting small kernels.",
  },
  Collectives: {
    estimated: "How long the transfers take in one step, by a model of the links.",
    overlap: "The part of that time in which the device does other work.",
    runs: "How often they run in one step. A loop counts once for each iteration.",
    over: "The axes of the mesh along which devices exchange data.",
    cause: "Why they are there. Below a row stand the arrays and the shardings that led to it.",
  },
  Memory: {
    size: "What is alive at the peak, by the line that made it or the argument that it is.",
    residuals: "Values that the forward pass keeps for the backward pass.",
    temporaries: "All other intermediate values.",
    largest: "The row's largest arrays.",
  },
};

function columnMeanings({ title, columns }) {
  const known = Object.entries(MEANINGS[title] ?? {}).filter(([name]) => columns.some(([heading]) => heading === name));
  const terms = known.map(([name, meaning]) => [element("dt", "", name), element("dd", "", meaning)]);
  return terms.length > 0 && element("details", "muted", element("summary", "", "What the columns mean"), element("dl", "", terms));
}
