// The timeline, the process tree and the search over some events.
import { type ReactNode, useCallback, useEffect, useMemo, useState } from "react";
import { Figures } from "../ui/Facts";
import { Failure } from "../ui/notices";
import { Tabs } from "../ui/Tabs";
import { useLoaded } from "../ui/useLoaded";
import { EventDetails } from "./EventDetails";
import { EventList, FileList, RefusalList } from "./lists";
import { ProcessTree } from "./ProcessTree";
import type { Period } from "./Shapes";
import { MARK } from "./source";
import { Timeline } from "./Timeline";
import type { Events } from "./useEvents";

const VIEWS = ["Process tree", "Events", "Changed files", "Connections"];

/** The text once typing has paused. */
function useSettled(text: string): string {
  const [settled, setSettled] = useState(text);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(text), 150);
    return () => clearTimeout(timer);
  }, [text]);
  return settled;
}

export function LogView({ events }: { events: Events }): ReactNode {
  const { source, shapes, length } = events;
  const [view, setView] = useState("Process tree");
  const [typed, setTyped] = useState("");
  const [period, setPeriod] = useState<Period | null>(null);
  const [picked, setPicked] = useState<number>();
  const query = useSettled(typed.trim());
  const search = useLoaded(
    useCallback(
      () => (query ? source.search(query, length) : Promise.resolve(null)),
      [source, query, length],
    ),
  );
  const found = search.latest ?? null;
  const { matching, refusals, connections, files, counts } = useMemo(() => {
    const matching = shapes.matching(length, found, period);
    const rare = shapes.marked(matching, MARK.refusal | MARK.approval | MARK.gap | MARK.connection);
    const counts = {
      commands: shapes.count(matching, MARK.command),
      approvals: shapes.count(rare, MARK.approval),
      gaps: shapes.count(rare, MARK.gap),
    };
    return {
      matching,
      refusals: shapes.marked(rare, MARK.refusal),
      connections: shapes.marked(rare, MARK.connection),
      files: shapes.changedFiles(matching),
      counts,
    };
  }, [shapes, length, found, period]);
  const chosen = picked ?? refusals[0] ?? matching[0];
  const choice = { events, chosen: picked, choose: setPicked };
  return (
    <>
      <Failure error={events.error ?? search.error} />
      <div className="row">
        <Figures
          figures={[
            ["event", matching.length],
            ["command", counts.commands],
            ["changed path", files.length],
            ["refusal", refusals.length, "deny"],
            ["approval", counts.approvals, "ask"],
            ["gap", counts.gaps, "deny"],
          ]}
        />
        {(events.isLoading || (query && !found && !search.error)) && (
          <span className="dim" role="status">
            {events.isLoading ? "Loading events…" : "Searching…"}
          </span>
        )}
        <input
          className="end search"
          type="search"
          aria-label="Search"
          placeholder="Search commands, paths and rules"
          value={typed}
          onChange={(event) => setTyped(event.target.value)}
        />
      </div>
      <Timeline events={events} rows={matching} period={period} narrow={setPeriod} />
      <div className="log">
        <section className="panel">
          <header className="wrap">
            <Tabs label="Show" names={VIEWS} value={view} onChange={setView} />
          </header>
          {view === "Process tree" && (
            <ProcessTree
              key={query + String(period)}
              {...choice}
              rows={matching}
              isNarrowed={!!found || !!period}
            />
          )}
          {view === "Events" && <EventList label="Events" {...choice} rows={matching} />}
          {view === "Changed files" && <FileList {...choice} files={files} />}
          {view === "Connections" && <EventList label="Connections" {...choice} rows={connections} />}
        </section>
        <section className="panel">
          <header>
            <h2>Refusals</h2>
          </header>
          <RefusalList {...choice} rows={refusals} />
        </section>
        <section className="panel" aria-label="Details">
          <header>
            <h2>Details</h2>
          </header>
          {chosen !== undefined && <EventDetails events={events} row={chosen} choose={setPicked} />}
        </section>
      </div>
    </>
  );
}
