const TEXTS = ["session", "kind", "outcome", "subject", "result", "why", "instead", "answer", "executable", "cwd"];
const SEARCHED = ["session", "kind", "outcome", "subject", "why", "answer"];
const VIEWS = ["tree", "events", "files", "connections", "phases"];
const BARS = 120;
// A command with more children than this starts folded.
const CROWD = 12;
const DEEPEST_INDENT = 24;

const byId = (id) => document.getElementById(id);
const span = (className, text) => element("span", className, text);
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" }).format;
const moment = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" }).format;

const [about, texts, packed] = JSON.parse(byId("data").textContent);
const lowerTexts = texts.map((text) => text.toLowerCase());
// Each comes after the command that caused it.
const causal = [];
packed.forEach((row) => causal.push(unpack(row)));
const events = causal.toSorted((one, other) => one.time - other.time);
// What no process did, such as an answer, has no place in the tree.
const roots = causal.filter((event) => !event.parent && (event.pid !== null || event.kind === "gap"));
let period = null;

function unpack([id, time, parent, pid, refusal, changed, shown]) {
  const event = { id, time, pid, refusal, changed, shown, parent: causal[parent], children: [], open: false, leadsOn: true, matches: true };
  TEXTS.forEach((name, index) => (event[name] = texts[shown[index]]));
  event.depth = event.parent ? event.parent.depth + 1 : 0;
  event.parent?.children.push(event);
  return event;
}

function tone(event) {
  if (event.refusal || event.kind === "gap") return "refusal";
  return event.answer || event.kind === "question" || event.kind === "policy" ? "person" : "";
}

const subject = (event) => span(`subject code ${tone(event)}`, event.subject.slice(0, 300));
const note = (event) => span(`note ${tone(event) || "dim"}`, event.refusal ? event.outcome : (event.outcome && event.answer) || event.result);

const tree = new List(byId("tree"), {
  draw(event) {
    const fold = span("fold dim", event.children.length === 0 ? "" : event.open ? "▾" : "▸");
    fold.style.marginLeft = `${Math.min(event.depth, DEEPEST_INDENT) * 16}px`;
    fold.addEventListener("click", () => setOpen(event, !event.open));
    const kind = event.kind === "exec" ? [] : [span("dim", event.kind)];
    const hidden = event.open || event.children.length === 0 ? [] : [span("dim", `+${event.children.length}`)];
    return [fold, ...kind, subject(event), ...hidden, note(event)];
  },
  choose: showDetails,
  press: (event, key) => key.match(/^Arrow(Left|Right)$/) && setOpen(event, key === "ArrowRight"),
});

const lists = {
  tree,
  events: new List(byId("events"), {
    draw: (event) => [span("dim", clock(event.time)), span("kind dim", event.kind), subject(event), note(event)],
    choose: showDetails,
  }),
  files: new List(byId("files"), {
    draw: ({ path, kinds, last }) => [
      span("subject code", path),
      span("dim", [...kinds].join(", ")),
      span("note dim", last.parent ? `last by ${last.parent.subject.slice(0, 100)}` : ""),
    ],
    choose: (file) => showDetails(file.last),
  }),
  connections: new List(byId("connections"), {
    draw: (event) => [span("dim", clock(event.time)), subject(event), span("dim", event.parent?.subject.slice(0, 100) ?? ""), note(event)],
    choose: showDetails,
  }),
};

const refusals = new List(byId("refusals"), {
  rowHeight: 46,
  draw: (event) => [
    span("code refusal", (event.kind === "exec" ? "" : `${event.kind} `) + event.subject.slice(0, 300)),
    span("dim", `${clock(event.time)}  ${event.why}`),
  ],
  choose: goTo,
});

function setOpen(event, open) {
  event.open = open;
  showTree();
}

function showTree() {
  const shown = [];
  // A stack, since a chain of commands can be deeper than recursion goes.
  const waiting = roots.toReversed();
  while (waiting.length > 0) {
    const event = waiting.pop();
    if (!event.leadsOn) continue;
    shown.push(event);
    if (event.open) event.children.toReversed().forEach((child) => waiting.push(child));
  }
  tree.show(shown);
}

function goTo(event) {
  for (let above = event.parent; above; above = above.parent) above.open = true;
  showTree();
  tree.reveal(event);
  lists.events.reveal(event);
  showDetails(event);
}

function showDetails(event) {
  const chain = [];
  for (let above = event.parent; above; above = above.parent) {
    const link = element("button", "", span("code", above.subject.slice(0, 300)));
    link.addEventListener("click", () => goTo(above));
    chain.push(link);
  }
  const facts = [
    [event.kind, [span(`code ${tone(event)}`, event.subject)]],
    ["verdict", event.outcome],
    ["why", event.why],
    ["instead", event.instead],
    ["answer", event.answer],
    ["result", event.result],
    [event.kind === "exec" ? "started by" : "done by", chain],
    ["time", moment(event.time)],
    ["program", event.executable],
    ["folder", event.cwd],
    ["record", [`#${event.id}`, event.session && `session ${event.session}`, event.pid && `pid ${event.pid}`].filter(Boolean).join(", ")],
  ];
  const known = facts.filter(([, value]) => value.length > 0);
  byId("details").replaceChildren(...known.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", ...[value].flat())]));
}

function changedFiles(matching) {
  const files = new Map();
  for (const event of matching) {
    for (const path of event.changed) {
      if (!files.has(path)) files.set(path, { path: texts[path], kinds: new Set() });
      files.get(path).kinds.add(event.kind);
      files.get(path).last = event;
    }
  }
  return [...files.values()].sort((one, other) => (one.path < other.path ? -1 : 1));
}

function showSummary(matching) {
  const count = (test) => matching.filter(test).length;
  const figures = [
    ["event", matching.length],
    ["command", count((event) => event.kind === "exec")],
    ["changed path", lists.files.items.length],
    ["refusal", refusals.items.length, "refusal"],
    ["approval", count((event) => event.kind === "answer" && event.answer.startsWith("approved")), "person"],
    ["gap", count((event) => event.kind === "gap"), "refusal"],
  ];
  const tile = ([noun, number, colour]) =>
    element("div", (number && colour) || "", element("b", "", number.toLocaleString()), noun + (number === 1 ? "" : "s"));
  byId("summary").replaceChildren(...figures.map(tile));
}

function showTimeline(matching) {
  const [from, to] = period ?? [events[0]?.time ?? about.made, (events.at(-1)?.time ?? about.made) + 1];
  const width = Math.ceil((to - from) / BARS);
  const bars = Array.from({ length: Math.ceil((to - from) / width) }, (_, index) => ({ start: from + index * width, all: 0, refused: 0 }));
  for (const event of matching) {
    const bar = bars[Math.floor((event.time - from) / width)];
    bar.all += 1;
    bar.refused += event.refusal;
  }
  const most = Math.max(1, ...bars.map((bar) => bar.all));
  const draw = ({ start, all, refused }) => {
    const bar = span("bar", "");
    // On a straight scale one build would flatten everything else.
    bar.style.height = `${(84 * Math.log1p(all)) / Math.log1p(most)}%`;
    const button = element("button", "", ...(refused ? [span("refusal", "")] : []), bar);
    button.title = `${clock(start)}: ${all} events, ${refused} refused`;
    button.disabled = all === 0;
    button.addEventListener("click", () => narrow([start, Math.min(to, start + width)]));
    return button;
  };
  byId("timeline").replaceChildren(...bars.map(draw));
  byId("first").textContent = moment(from);
  byId("last").textContent = moment(to);
}

// Shows the events within `during` that hold every word of the search.
function narrow(during) {
  period = during;
  byId("whole").hidden = !period;
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const holders = words.map((word) => lowerTexts.map((text) => text.includes(word)));
  const searched = SEARCHED.map((name) => TEXTS.indexOf(name));
  const narrowed = words.length > 0 || period !== null;
  for (const event of causal) {
    const inPeriod = !period || (event.time >= period[0] && event.time < period[1]);
    event.matches = inPeriod && holders.every((holds) => searched.some((index) => holds[event.shown[index]]));
    event.leadsOn = event.matches;
    event.open = narrowed || event.depth === 0 || event.children.length <= CROWD;
  }
  for (const event of causal.toReversed()) {
    if (event.leadsOn && event.parent) event.parent.leadsOn = true;
  }
  const matching = events.filter((event) => event.matches);
  showTree();
  lists.events.show(matching);
  lists.files.show(changedFiles(matching));
  lists.connections.show(matching.filter((event) => event.kind === "connect"));
  refusals.show(matching.filter((event) => event.refusal));
  showSummary(matching);
  showTimeline(matching);
}

function switchTo(view) {
  for (const name of VIEWS) {
    byId(name).hidden = name !== view;
    byId(`show-${name}`).ariaPressed = name === view;
  }
  byId("folding").hidden = view !== "tree";
  lists[view]?.reveal(lists[view].chosen);
}

function openAll(open) {
  causal.forEach((event) => (event.open = open));
  showTree();
}

VIEWS.forEach((name) => byId(`show-${name}`).addEventListener("click", () => switchTo(name)));
byId("expand").addEventListener("click", () => openAll(true));
byId("collapse").addEventListener("click", () => openAll(false));
byId("whole").addEventListener("click", () => narrow(null));
byId("search").addEventListener("input", () => narrow(period));
byId("made").textContent = `made ${moment(about.made)}`;
byId("sessions").textContent = about.sessions.join("\n");
byId("phases").append(...about.phases.map(drawRun));
byId("show-connections").hidden = !events.some((event) => event.kind === "connect");
byId("show-phases").hidden = about.phases.length === 0;
switchTo("tree");
narrow(null);
if (refusals.items.length > 0) refusals.pick(refusals.items[0]);
else if (events.length > 0) showDetails(events[0]);
