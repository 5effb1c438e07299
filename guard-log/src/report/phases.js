// Each run's diagram and stays. Phases stand in a column; ways on arc to the right, ways back to the left.
const BOX = { width: 190, height: 40, step: 76 };

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
  made.append(...children);
  return made;
}

function lasted(milliseconds) {
  const seconds = Math.round(milliseconds / 1000);
  if (seconds < 60) return `${(milliseconds / 1000).toFixed(1)}s`;
  return seconds < 3600 ? `${Math.floor(seconds / 60)}m ${seconds % 60}s` : `${Math.floor(seconds / 3600)}h ${Math.floor(seconds / 60) % 60}m`;
}

const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

function drawWay({ graph, stays }, edges) {
  const [from, to] = [edges[0].from, edges[0].to].map((name) => graph.phases.indexOf(name));
  const isTaken = (stay, index) => stay.phase === edges[0].to && stay.event && stays[index - 1]?.phase === edges[0].from;
  const side = to > from ? 1 : -1;
  const [start, end] = [from * BOX.step + side * 8, to * BOX.step - side * 8];
  const [edge, reach] = [(side * BOX.width) / 2, side * (20 + 26 * Math.min(Math.abs(to - from), 5))];
  const [d, x] =
    to === from + 1
      ? [`M0 ${from * BOX.step + BOX.height / 2}V${to * BOX.step - BOX.height / 2}`, 8]
      : [`M${edge} ${start}C${edge + reach} ${start} ${edge + reach} ${end} ${edge} ${end}`, edge + reach * 0.75 + side * 4];
  const label = edges.map(({ event, needs }) => (needs.length > 0 ? `${event} [${needs.join(", ")}]` : event)).join(", ");
  const text = shape("text", { x, y: (start + end) / 2 + 4, "text-anchor": side > 0 ? "start" : "end" }, label);
  return shape("g", { class: stays.some(isTaken) ? "way taken" : "way" }, shape("path", { d, "marker-end": "url(#arrow)" }), text);
}

function drawPhase({ stays }, { phase, visits, milliseconds, refusals }, index) {
  const facts = visits === 0 ? "not reached" : `${lasted(milliseconds)}, ${counted(refusals, "refusal")}`;
  return shape(
    "g",
    { class: stays.at(-1).phase === phase ? "phase last" : "phase", transform: `translate(0 ${index * BOX.step})` },
    shape("rect", { x: -BOX.width / 2, y: -BOX.height / 2, width: BOX.width, height: BOX.height, rx: 6 }),
    shape("text", { y: -3, class: "name" }, phase),
    shape("text", { y: 13, class: refusals > 0 ? "refusal" : "dim" }, facts),
  );
}

function drawRun(run) {
  const ways = new Map();
  for (const edge of run.graph.edges) {
    const key = `${edge.from}\n${edge.to}`;
    ways.set(key, [...(ways.get(key) ?? []), edge]);
  }
  const height = Math.max(0, run.totals.length - 1) * BOX.step + BOX.height + 8;
  const diagram = shape(
    "svg",
    { viewBox: `-330 ${-BOX.height / 2 - 4} 660 ${height}`, role: "img", "aria-label": "Diagram of the phases" },
    shape("marker", { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 8, markerHeight: 8, markerUnits: "userSpaceOnUse", orient: "auto" }, shape("path", { d: "M0 0L8 4L0 8z" })),
    ...[...ways.values()].map((edges) => drawWay(run, edges)),
    ...run.totals.map((total, index) => drawPhase(run, total, index)),
  );
  const row = (tag, ...cells) => element("tr", "", ...cells.map((cell) => element(tag, "", ...[cell].flat())));
  const stays = run.stays.map((stay) => {
    const more = stay.refusals - stay.refused.length;
    const refused = [...stay.refused, ...(more > 0 ? [`and ${more} more`] : [])].map((it) => element("div", "code refusal", it));
    const cause = [stay.event, stay.by].filter(Boolean).join(", ") || "the start";
    return row("td", clock(new Date(stay.entered)), stay.phase ?? "(off)", lasted(stay.milliseconds), cause, refused);
  });
  const table = element("table", "", row("th", "Time", "Phase", "Lasted", "Entered by", "Refused"), ...stays);
  return element("section", "", element("h2", "", `${run.graph.name}, session ${run.session}`), diagram, table);
}

