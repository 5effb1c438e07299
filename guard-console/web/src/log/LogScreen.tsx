import { type ReactNode, useMemo } from "react";
import type { Session } from "../calls";
import { WithSession } from "../ui/pickers";
import { LogView } from "./LogView";
import { serverSource } from "./source";
import { type Events, useEvents } from "./useEvents";

export function useSessionEvents({ id, has_ended }: Session): Events {
  return useEvents(
    useMemo(() => serverSource(id), [id]),
    !has_ended,
  );
}

function SessionLog({ session }: { session: Session }): ReactNode {
  return <LogView events={useSessionEvents(session)} />;
}

export function LogScreen({ wanted }: { wanted: string }): ReactNode {
  return (
    <WithSession screen="log" wanted={wanted}>
      {(session) => <SessionLog session={session} />}
    </WithSession>
  );
}
