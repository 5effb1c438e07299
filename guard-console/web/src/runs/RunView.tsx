// One session's way through its phases, on their graph.
import { type ReactNode, useMemo, useState } from "react";
import type { Run, Stay } from "../calls";
import { type GraphArrow, type GraphPhase, PhaseGraph, RETURN } from "../graph/PhaseGraph";
import { EventList, RefusalList } from "../log/lists";
import type { Period } from "../log/Shapes";
import { MARK } from "../log/source";
import type { Events } from "../log/useEvents";
import { Failure, Loading } from "../ui/notices";
import { Tabs } from "../ui/Tabs";
import { clock, count, duration } from "../ui/words";

interface Props {
  run: Run;
  events: Events;
  isLive?: boolean;
  /** Shows the diffs from these times. A report has none. */
  diffs?: (periods: Period[]) => ReactNode;
}

function phasesOf({ graph, stays, totals }: Run): GraphPhase[] {
  return totals.map(({ phase, visits, milliseconds, refusals }) => ({
    name: phase,
    note: visits
      ? [duration(milliseconds), refusals && count(refusals, "refusal")].filter(Boolean).join(", ")
      : "not entered",
    looks: [
      graph.finals.includes(phase) ? "final" : "",
      phase === stays.at(-1)?.phase ? "current" : "",
      visits ? "" : "unvisited",
    ],
  }));
}

function arrowsOf({ graph, stays }: Run): GraphArrow[] {
  return graph.edges.map(({ from, to, event }) => {
    const took = (stay: Stay, index: number) =>
      from === RETURN
        ? stay.phase === to && stay.event?.startsWith("interrupt ")
        : stay.event === event && stays[index - 1]?.phase === from;
    const times = stays.filter(took).length;
    return { from, to, label: times > 1 ? `${event} ×${times}` : event, looks: times ? ["taken"] : [] };
  });
}

export function RunView({ run, events, isLive, diffs }: Props): ReactNode {
  const [picked, setPicked] = useState<string>();
  const [tab, setTab] = useState("Commands");
  const [row, setRow] = useState<number>();
  const phase = picked ?? run.stays.at(-1)?.phase ?? "";
  const { periods, commands, refusals } = useMemo(() => {
    const entered = (index: number) => Date.parse(run.stays[index]?.entered ?? "") || Infinity;
    const periods = run.stays.flatMap((stay, index): Period[] =>
      stay.phase === phase ? [[entered(index), entered(index + 1)]] : [],
    );
    const rows = periods.flatMap((period) => events.shapes.matching(events.length, null, period));
    const marked = (mark: number) => events.shapes.marked(rows, mark);
    return { periods, commands: marked(MARK.command), refusals: marked(MARK.refusal) };
  }, [run, phase, events]);
  const isKnown = !events.isLoading && !events.error;
  const choice = { events, chosen: row, choose: setRow };
  return (
    <div className="run">
      <section className="panel">
        <header>
          <h2>{run.graph.name}</h2>
          <span className="dim end">
            {isLive ? "Now in" : "Last in"} {run.stays.at(-1)?.phase ?? "no phase"}
          </span>
        </header>
        <PhaseGraph phases={phasesOf(run)} arrows={arrowsOf(run)} chosen={phase} choose={setPicked} />
      </section>
      <section className="panel" aria-label="Transitions">
        <header>
          <h2>Transitions</h2>
        </header>
        <div className="scroll">
          <table className="table">
            <thead>
              <tr>
                {["Time", "Event", "Phase", "Lasted", "Refusals"].map((title) => (
                  <th key={title}>{title}</th>
                ))}
              </tr>
            </thead>
            <tbody>
              {run.stays.map(({ phase: name, event, by, entered, milliseconds, refusals }, index) => (
                <tr key={index} className={name === phase ? "chosen" : undefined}>
                  <td className="dim">{clock(entered)}</td>
                  <td>
                    {event ?? (index ? "set" : "start")} {by && <span className="dim">by {by}</span>}
                  </td>
                  <td>
                    <button className="link" disabled={!name} onClick={() => setPicked(name ?? undefined)}>
                      {name ?? "switched off"}
                    </button>
                  </td>
                  <td>{duration(milliseconds)}</td>
                  <td className={refusals ? "deny" : "dim"}>{refusals}</td>
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      </section>
      <section className="panel" aria-label="In this phase">
        <header className="wrap">
          <h2>In {phase}</h2>
          <Tabs
            label="Show"
            names={["Commands", "Refusals", ...(diffs ? ["Diffs"] : [])]}
            value={tab}
            onChange={setTab}
          />
        </header>
        <Failure error={events.error} />
        {tab !== "Diffs" && events.isLoading && <Loading what="the events" />}
        {tab === "Commands" && isKnown && <EventList label="Commands" {...choice} rows={commands} />}
        {tab === "Refusals" && isKnown && <RefusalList {...choice} rows={refusals} />}
        {tab === "Diffs" && diffs?.(periods)}
      </section>
    </div>
  );
}
