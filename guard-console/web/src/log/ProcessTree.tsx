import { type ReactNode, useCallback, useMemo, useState } from "react";
import { type Choice, RowList, Summary } from "./lists";
import type { EventRow } from "./source";

const DEEPEST_INDENT = 24;

interface Folding {
  /** It holds for each command that was not folded or opened by itself. */
  all?: boolean;
  single: ReadonlyMap<number, boolean>;
  /** This row was chosen when the folding last changed. The way to any other is kept open. */
  chosen?: number;
}

export function ProcessTree({
  rows,
  isNarrowed,
  ...choice
}: Choice & { rows: number[]; isNarrowed: boolean }): ReactNode {
  const { events, chosen } = choice;
  const { shapes } = events;
  const [folding, setFolding] = useState<Folding>({ single: new Map() });
  const { all, single } = folding;
  const isOpen = useCallback(
    (row: number) => single.get(row) ?? all ?? (isNarrowed || shapes.startsOpen(row)),
    [single, all, isNarrowed, shapes],
  );
  if (chosen !== undefined && chosen !== folding.chosen) {
    // The tree is laid out again only if something has to open.
    const opened = shapes.chain(chosen).flatMap((row) => (isOpen(row) ? [] : [[row, true] as const]));
    setFolding({ ...folding, chosen, single: opened.length ? new Map([...single, ...opened]) : single });
  }
  const shown = useMemo(() => shapes.tree(rows, isOpen), [shapes, rows, isOpen]);
  const setOpen = (row: number, open: boolean) =>
    setFolding({ ...folding, single: new Map(single).set(row, open) });
  function draw(row: number, event: EventRow) {
    const children = shapes.childCount(row);
    return (
      <>
        <span
          className="fold"
          style={{ marginLeft: shapes.chain(row, DEEPEST_INDENT).length * 16 }}
          onClick={() => setOpen(row, !isOpen(row))}
        >
          {children > 0 && (isOpen(row) ? "▾" : "▸")}
        </span>
        {event.kind !== "exec" && <span className="dim">{event.kind}</span>}
        <Summary events={events} row={row} event={event} />
        {children > 0 && !isOpen(row) && <span className="tag">+{children}</span>}
      </>
    );
  }
  return (
    <>
      <RowList
        {...choice}
        label="Process tree"
        rows={shown}
        draw={draw}
        onKey={(row, key) => /^Arrow(Left|Right)$/.test(key) && setOpen(row, key === "ArrowRight")}
      />
      <footer>
        <button onClick={() => setFolding({ chosen, all: true, single: new Map() })}>Expand all</button>
        <button onClick={() => setFolding({ chosen, all: false, single: new Map() })}>Collapse all</button>
      </footer>
    </>
  );
}
