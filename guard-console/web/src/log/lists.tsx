// Lists of events, which fetch the texts of the rows in view.
import { type ReactNode, useMemo } from "react";
import { VirtualList } from "../ui/VirtualList";
import { clock } from "../ui/words";
import { type EventRow, MARK, type Outline } from "./source";
import { type Events, useRows } from "./useEvents";

export interface Choice {
  events: Events;
  chosen: number | undefined;
  choose: (row: number) => void;
}

export function toneOf({ shapes }: Events, row: number, event: EventRow): string {
  if (shapes.has(row, MARK.refusal | MARK.gap)) return "deny";
  return event.answer || event.kind === "question" || event.kind === "policy" ? "ask" : "";
}

/** An event's subject, and what became of it. */
export function Summary({ events, row, event }: { events: Events; row: number; event: EventRow }): ReactNode {
  const tone = toneOf(events, row, event);
  return (
    <>
      <code className={`cut ${tone}`}>{event.subject.slice(0, 300)}</code>
      <span className={`note ${tone || "dim"}`}>
        {tone === "deny" ? event.outcome : (event.outcome && event.answer) || event.result}
      </span>
    </>
  );
}

interface FetchedProps {
  events: Events;
  rows: number[];
  children: (texts: ReadonlyMap<number, EventRow>) => ReactNode;
}

function Fetched({ events, rows, children }: FetchedProps): ReactNode {
  return children(useRows(events, rows));
}

interface RowListProps extends Choice {
  label: string;
  rows: number[];
  rowHeight?: number;
  onKey?: (row: number, key: string) => void;
  draw: (row: number, event: EventRow) => ReactNode;
}

export function RowList({ events, rows, draw, ...rest }: RowListProps): ReactNode {
  return (
    <VirtualList {...rest} items={rows}>
      {(inView, frame) => (
        <Fetched events={events} rows={inView}>
          {(texts) =>
            inView.map((row) => {
              const event = texts.get(row);
              return frame(row, event ? draw(row, event) : <span className="dim">…</span>);
            })
          }
        </Fetched>
      )}
    </VirtualList>
  );
}

export function EventList(props: Choice & { label: string; rows: number[] }): ReactNode {
  const draw = (row: number, event: EventRow) => (
    <>
      <time className="dim">{clock(props.events.shapes.time(row))}</time>
      <span className="kind dim">{event.kind}</span>
      <Summary events={props.events} row={row} event={event} />
    </>
  );
  return <RowList {...props} draw={draw} />;
}

export function RefusalList(props: Choice & { rows: number[] }): ReactNode {
  const draw = (row: number, { kind, subject, why }: EventRow) => (
    <div className="two-lines">
      <code className="cut deny">{(kind === "exec" ? "" : `${kind} `) + subject.slice(0, 300)}</code>
      <span className="cut dim">
        {clock(props.events.shapes.time(row))} {why}
      </span>
    </div>
  );
  return <RowList {...props} label="Refusals" rowHeight={48} draw={draw} />;
}

export function FileList({
  events,
  chosen,
  choose,
  files,
}: Choice & { files: Outline["changes"] }): ReactNode {
  const sorted = useMemo(() => files.toSorted(([, one], [, other]) => (one < other ? -1 : 1)), [files]);
  return (
    <VirtualList
      label="Changed files"
      items={sorted}
      chosen={files.find(([row]) => row === chosen)}
      choose={([row]) => choose(row)}
    >
      {(inView, frame) => (
        <Fetched events={events} rows={inView.flatMap(([row]) => [row, ...events.shapes.chain(row, 1)])}>
          {(texts) =>
            inView.map((file) => {
              const [row, path] = file;
              const command = texts.get(events.shapes.chain(row, 1)[0] ?? -1)?.subject.slice(0, 100);
              return frame(
                file,
                <>
                  <code className="cut">{path}</code>
                  <span className="note dim">
                    {texts.get(row)?.kind} {command && `by ${command}`}
                  </span>
                </>,
              );
            })
          }
        </Fetched>
      )}
    </VirtualList>
  );
}
