// The page of `report --html`: the console's log and runs over data that the page holds.
import { type ReactNode, useMemo, useState } from "react";
import type { Run } from "./calls";
import { LogView } from "./log/LogView";
import { heldSource, type Outline, type PackedRows } from "./log/source";
import { useEvents } from "./log/useEvents";
import { RunView } from "./runs/RunView";
import { Brand } from "./ui/Brand";
import { Tabs } from "./ui/Tabs";
import { moment } from "./ui/words";

export interface ReportData {
  made: string;
  sessions: string[];
  runs: Run[];
  outline: Outline;
  table: PackedRows;
}

export function Report({ data }: { data: ReportData }): ReactNode {
  const events = useEvents(useMemo(() => heldSource(data.outline, data.table), [data]));
  const [tab, setTab] = useState("Log");
  const runs = data.runs.map((run) => ({
    run,
    name: data.runs.length > 1 ? `Phases of ${run.session}` : "Phases",
  }));
  const run = runs.find(({ name }) => name === tab)?.run;
  return (
    <>
      <header className="top">
        <Brand />
        {runs.length > 0 && (
          <Tabs
            label="Parts"
            names={["Log", ...runs.map(({ name }) => name)]}
            value={tab}
            onChange={setTab}
          />
        )}
        <span className="dim end">Report of {moment(data.made)}</span>
      </header>
      <main>
        <pre className="report-sessions dim">{data.sessions.join("\n")}</pre>
        {run ? <RunView key={run.session} run={run} events={events} /> : <LogView events={events} />}
      </main>
    </>
  );
}
