import { type ReactNode, useState } from "react";
import type { Change } from "../calls";
import { VirtualList } from "../ui/VirtualList";
import type { Row } from "./rows";

const TONES: Record<string, string> = { deleted: "deny", added: "allow", changed: "accent" };

export function Kind({ change }: { change: Change }): ReactNode {
  return <span className={`tag ${TONES[change.kind] ?? ""}`}>{change.kind}</span>;
}

interface Props {
  rows: Row[];
  chosen?: Row;
  choose: (key: string) => void;
  ticked: ReadonlySet<string>;
  setTicked: (ticked: ReadonlySet<string>) => void;
}

/** The rows that lie in no folded one. */
function unfolded(rows: Row[], folded: ReadonlySet<string>): Row[] {
  let hiddenBelow = Infinity;
  return rows.filter(({ key, depth }) => {
    if (depth > hiddenBelow) return false;
    hiddenBelow = folded.has(key) ? depth : Infinity;
    return true;
  });
}

function withAll(set: ReadonlySet<string>, names: string[], areIn: boolean): Set<string> {
  const named = new Set(names);
  return new Set(areIn ? [...set, ...names] : [...set].filter((name) => !named.has(name)));
}

export function ChangeList({ rows, chosen, choose, ticked, setTicked }: Props): ReactNode {
  const [folded, setFolded] = useState<ReadonlySet<string>>(new Set());
  const byKey = new Map(
    rows.map((row, index) => [row.key, { ...row, holdsRows: (rows[index + 1]?.depth ?? 0) > row.depth }]),
  );
  const isTicked = ({ ticks }: Row) => ticks.every((name) => ticked.has(name));
  const toggle = (row: Row) => setTicked(withAll(ticked, row.ticks, !isTicked(row)));
  const fold = (key: string, isFolded: boolean) => setFolded(withAll(folded, [key], isFolded));
  function press(key: string, pressed: string) {
    const row = byKey.get(key);
    if (row && (pressed === " " || pressed === "Enter")) toggle(row);
    if (pressed === "ArrowLeft" || pressed === "ArrowRight") fold(key, pressed === "ArrowLeft");
  }
  function draw(key: string) {
    const row = byKey.get(key);
    if (!row) return null;
    const { change, depth, name, note, ticks, holdsRows } = row;
    return (
      <>
        <span
          className="fold"
          style={{ marginLeft: Math.min(depth, 12) * 16 }}
          onClick={() => fold(key, !folded.has(key))}
        >
          {holdsRows && (folded.has(key) ? "▸" : "▾")}
        </span>
        {ticks.length > 0 && (
          <input
            type="checkbox"
            tabIndex={-1}
            aria-label={`Undo ${name}`}
            checked={isTicked(row)}
            onClick={(event) => event.stopPropagation()}
            onChange={() => toggle(row)}
          />
        )}
        <code className="cut" title={name}>
          {name}
        </code>
        {change?.runs_as_you && <span className="tag ask">will run as you</span>}
        {change ? <Kind change={change} /> : <span className="dim">{note}</span>}
      </>
    );
  }
  return (
    <VirtualList
      label="Changes; Space ticks one"
      items={unfolded(rows, folded).map(({ key }) => key)}
      chosen={chosen?.key}
      choose={choose}
      onKey={press}
      rowHeight={28}
    >
      {(inView, frame) => inView.map((key) => frame(key, draw(key)))}
    </VirtualList>
  );
}
