import type { ReactNode } from "react";
import { useCall } from "../api";
import type { Session } from "../calls";
import { useSessionEvents } from "../log/LogScreen";
import type { Period } from "../log/Shapes";
import { ChangeDiff } from "../review/ChangeDiff";
import { Empty, Failure, When } from "../ui/notices";
import { WithSession } from "../ui/pickers";
import { useRefresh } from "../ui/useLoaded";
import { RunView } from "./RunView";

const MOST_DIFFS = 30;

export function RunsScreen({ wanted }: { wanted: string }): ReactNode {
  return (
    <WithSession screen="runs" wanted={wanted} needsPhases>
      {(session) => <SessionRun session={session} />}
    </WithSession>
  );
}

function SessionRun({ session }: { session: Session }): ReactNode {
  const [loaded, events] = [useCall("run", session.id), useSessionEvents(session)];
  useRefresh(loaded, !session.has_ended);
  return (
    <When loaded={loaded} what="the run">
      {(run) =>
        run ? (
          <RunView
            run={run}
            events={events}
            isLive={!session.has_ended}
            diffs={(periods) => <Diffs session={session} periods={periods} />}
          />
        ) : (
          <Empty title="This session had no phases" />
        )
      }
    </When>
  );
}

function Diffs({ session, periods }: { session: Session; periods: Period[] }): ReactNode {
  const loaded = useCall("review", session.id);
  useRefresh(loaded, !session.has_ended);
  const isWithin = (time: number) => periods.some(([from, to]) => time >= from && time < to);
  return (
    <When loaded={loaded} what="the changes">
      {({ steps, warning }) => {
        const own = steps.filter(({ time }) => isWithin(Date.parse(time)));
        const changes = own.flatMap(({ id, changes }) =>
          changes.filter(({ is_git }) => !is_git).map((change) => ({ id, change })),
        );
        return (
          <div className="scroll diffs">
            {changes.slice(0, MOST_DIFFS).map(({ id, change }) => (
              <ChangeDiff key={id + change.name} session={session.id} change={change} step={id} />
            ))}
            <Failure error={warning ?? undefined} />
            {changes.length === 0 && !warning && (
              <p className="dim pad">No file was changed in this phase.</p>
            )}
            {changes.length > MOST_DIFFS && (
              <p className="dim pad">Review has {changes.length - MOST_DIFFS} more, under Steps.</p>
            )}
          </div>
        );
      }}
    </When>
  );
}
