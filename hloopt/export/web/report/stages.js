// One stage: what its pass changed, or its whole module.

const NO_RULES = { differs: "hloopt's pass of this name gives another graph", unavailable: "hloopt cannot replay this pass" };

const stageAt = (position) => data.stages.find((each) => each.position === Number(position)) ?? missing(`stage ${position}`);

function stageRows({ sources, lines, blocks, contents }, route, isWhole) {
  const stage = contents[Number(route.stage)];
  const events = new Map(stage.events);
  const row = (line, kind, change) => {
    const [text, source] = lines[line];
    const [place, opName] = sources[source];
    const origin = route.metadata ? [place, opName] : [shortLine(place)];
    const isMarked = kind !== "removed" && String(line) === route.line;
    return { text, kind, isMarked, note: [...origin, change].filter(Boolean).join("; ") };
  };
  const rows = [];
  for (const block of stage.blocks.map((number) => blocks[number])) {
    if (!isWhole && !block.some((line) => events.has(line))) continue;
    block.forEach((line, place) => {
      const [was, kind, change] = events.get(line) ?? [];
      if (!isWhole && !kind && place > 0) return;
      if (!isWhole && was != null) rows.push(row(was, "removed"));
      rows.push(row(line, kind, change));
    });
    rows.push({ text: "" });
  }
  if (!isWhole && stage.removed.length) {
    rows.push({ text: "Removed:" });
    for (const [line, change] of stage.removed) rows.push(row(line, "removed", change));
  }
  return rows.length ? rows : [{ text: "No instruction changed: only order, names of computations or metadata." }];
}

async function stageView(route) {
  const stage = stageAt(route.stage);
  const isFirst = stage === data.stages[0];
  const time = stage.seconds == null ? "" : `, ${(stage.seconds * 1000).toFixed(1)} ms`;
  const firedIn = stage.replay ? "XLA does not name its rules, but hloopt's pass gives the same graph by these" : "Rules fired";
  const controls = [
    !isFirst && toggle(route, "whole", "whole module"),
    toggle(route, "metadata", "paths and op_names"),
    !isFirst && element("span", "", separated(Object.entries(SIGNS).map(([kind, sign]) => element("span", kind, `${sign} ${kind}`)), " ")),
  ];
  const content = [
    element("p", "muted", [`Stage ${stage.position}`, stage.path.join(" / ")].filter(Boolean).join(", in ")),
    stage.rules.length > 0 && element("p", "", `${firedIn}: ${stage.rules.join(", ")}`),
    NO_RULES[stage.replay] && element("p", "", `Only the changes are known, not the rules behind them: ${NO_RULES[stage.replay]}.`),
    stage.error && element("pre", "error", stage.error),
    stage.caveats.length > 0 && element("pre", "caveat", stage.caveats.join("\n")),
    filteredListing(route, controls, stageRows(await part("stages"), route, isFirst || "whole" in route), true),
  ];
  return { title: `${stage.name}${stage.gap}: ${counted(stage.count, "instruction")}${time}`, content };
}
