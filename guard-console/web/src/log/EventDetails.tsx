import type { ReactNode } from "react";
import { Facts } from "../ui/Facts";
import { Prose } from "../ui/notices";
import { moment } from "../ui/words";
import { toneOf } from "./lists";
import { type Events, useRows } from "./useEvents";

export function EventDetails({
  events,
  row,
  choose,
}: {
  events: Events;
  row: number;
  choose: (row: number) => void;
}): ReactNode {
  const chain = events.shapes.chain(row);
  const texts = useRows(events, [row, ...chain]);
  const event = texts.get(row);
  if (!event) return null;
  const parents = chain.map((above) => (
    <button key={above} className="link" onClick={() => choose(above)}>
      <code>{texts.get(above)?.subject.slice(0, 300)}</code>
    </button>
  ));
  return (
    <div className="scroll pad" tabIndex={0}>
      <Facts
        facts={[
          [event.kind, <code className={toneOf(events, row, event)}>{event.subject}</code>],
          ["verdict", event.outcome],
          ["why", event.why && <Prose text={event.why} />],
          ["instead", event.instead && <Prose text={event.instead} />],
          [event.kind === "answer" ? "" : "answer", event.answer],
          ["result", event.result],
          [event.kind === "exec" ? "started by" : "done by", parents.length > 0 && parents],
          ["time", moment(events.shapes.time(row))],
          ["program", event.program],
          ["folder", event.folder],
          ["record", `#${event.id}, session ${event.session}${event.pid ? `, pid ${event.pid}` : ""}`],
        ]}
      />
    </div>
  );
}
