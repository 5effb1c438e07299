// Turns a definition, which may be unfinished, into what the graph shows.
import type { Problem } from "../calls";
import { type GraphArrow, type GraphPhase, RETURN } from "../graph/PhaseGraph";
import type { Definition, Transition } from "./Definition";
import type { Selection } from "./Editor";
import { asList, asText } from "./json";

export function drawPhases(definition: Definition, problems: Problem[]): GraphPhase[] {
  // The first phase leads, so that the layout puts it on top.
  const names = definition.phases.toSorted(
    (one, other) => Number(other === definition.start) - Number(one === definition.start),
  );
  return names.map((name) => {
    const problem = problems.find(({ phase }) => phase === name)?.message;
    const roles = [name === definition.start ? "start" : "", definition.isFinal(name) ? "final" : ""].filter(
      Boolean,
    );
    const writes = definition.get(definition.phasePath(name, "write"));
    const changes = writes === undefined ? [] : [asList(writes).map(asText).join(" ") || "read-only"];
    const note =
      problem?.replace(/^phase `[^`]*`:? /, "").replaceAll("`", "") ?? [...roles, ...changes].join(" · ");
    return { name, note, problem, looks: problem ? [...roles, "broken"] : roles };
  });
}

/** A fork's branches follow each other, and the last leads to the target. */
function legsOf({
  from,
  to,
  event,
  kind,
  invoke,
  branches,
  join,
  onFail,
  when,
  approval,
}: Transition): [string, string, string][] {
  const label = [
    event,
    when.length > 0 && "if…",
    approval !== null && "(asks)",
    kind === "invoke" && `via ${invoke}`,
  ]
    .filter(Boolean)
    .join(" ");
  const legs: [string, string, string][] = [[from, branches[0]?.start ?? to, label]];
  for (const [index, { name, end }] of branches.entries()) {
    const next = branches[index + 1]?.start;
    legs.push([end, (join === "any" ? undefined : next) ?? to, `${name} is done`]);
    if (join === "any" && next) legs.push([from, next, `${name} has failed`]);
  }
  return onFail ? [...legs, [from, onFail, `${event} fails`]] : legs;
}

export function drawArrows(
  definition: Definition,
  selection: Selection,
  select: (selection: Selection) => void,
): GraphArrow[] {
  const arrows: GraphArrow[] = [];
  for (const phase of definition.phases) {
    for (const transition of definition.transitions(phase)) {
      const { event } = transition;
      const chosen = selection.phase === phase && selection.event === event ? "chosen" : "";
      for (const [index, [from, to, label]] of legsOf(transition).entries()) {
        arrows.push({
          from,
          to,
          label,
          looks: [chosen, index ? "implied" : ""],
          choose: () => select({ phase, event }),
        });
      }
    }
    const to = asText(definition.get(definition.phasePath(phase, "safe_next")));
    if (to)
      arrows.push({
        from: phase,
        to,
        label: "any other event",
        looks: ["implied"],
        choose: () => select({ phase }),
      });
  }
  for (const name of definition.keys(["interrupts"])) {
    const to = asText(definition.get(["interrupts", name, ...definition.dialect.interrupt.handler.path]));
    arrows.push({ from: RETURN, to, label: name, looks: ["implied"], choose: () => select({}) });
  }
  return arrows;
}
