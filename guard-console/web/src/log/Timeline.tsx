import { type KeyboardEvent, type ReactNode, useMemo } from "react";
import { clock, count, moment } from "../ui/words";
import type { Period } from "./Shapes";
import { MARK } from "./source";
import type { Events } from "./useEvents";

const BARS = 120;

interface Props {
  events: Events;
  rows: number[];
  period: Period | null;
  narrow: (period: Period | null) => void;
}

/** The bars are one stop for Tab, and the arrow keys move among them. */
function moveFocus(event: KeyboardEvent): void {
  const bars = [...event.currentTarget.querySelectorAll<HTMLElement>("button:enabled")];
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (move) bars[bars.indexOf(event.target as HTMLElement) + move]?.focus();
}

export function Timeline({ events: { shapes, length }, rows, period, narrow }: Props): ReactNode {
  const { from, to, width, bars } = useMemo(() => {
    let [from, to] = period ?? [shapes.time(0), shapes.time(0) + 1];
    // A clock can be set back, so the first row need not be the earliest.
    for (let row = 0; row < length && !period; row++) {
      from = Math.min(from, shapes.time(row));
      to = Math.max(to, shapes.time(row) + 1);
    }
    const width = Math.ceil((to - from) / BARS);
    const bars = Array.from({ length: Math.ceil((to - from) / width) }, () => ({ all: 0, refused: 0 }));
    for (const row of rows) {
      const bar = bars[Math.floor((shapes.time(row) - from) / width)];
      if (!bar) continue;
      bar.all += 1;
      bar.refused += Number(shapes.has(row, MARK.refusal));
    }
    return { from, to, width, bars };
  }, [shapes, length, rows, period]);
  const most = Math.max(1, ...bars.map(({ all }) => all));
  const first = bars.findIndex(({ all }) => all > 0);
  return (
    <section className="timeline" aria-label="Timeline">
      <div className="bars" onKeyDown={moveFocus}>
        {bars.map(({ all, refused }, index) => {
          const start = from + index * width;
          return (
            <button
              key={index}
              className={refused ? "refused" : undefined}
              title={`${clock(start)}: ${count(all, "event")}, ${refused} refused`}
              disabled={all === 0}
              tabIndex={index === first ? 0 : -1}
              onClick={() => narrow([start, Math.min(to, start + width)])}
            >
              {/* On a straight scale one build would flatten everything else. */}
              <span style={{ height: `${(100 * Math.log1p(all)) / Math.log1p(most)}%` }} />
            </button>
          );
        })}
      </div>
      {length > 0 && (
        <p className="axis dim">
          {moment(from)}
          {period && (
            <button className="link" onClick={() => narrow(null)}>
              Show the whole time
            </button>
          )}
          <span>{moment(to)}</span>
        </p>
      )}
    </section>
  );
}
