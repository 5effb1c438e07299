import { useCallback, useEffect, useEffectEvent, useMemo, useState } from "react";
import { pause, useLoaded } from "../ui/useLoaded";
import { messageOf } from "../ui/words";
import { Shapes } from "./Shapes";
import type { EventRow, LogSource } from "./source";

export interface Events {
  source: LogSource;
  shapes: Shapes;
  /** This many rows are known. */
  length: number;
  isLoading: boolean;
  error?: string;
}

/** Reads a log's outline piece by piece, and goes on while `isLive`. */
export function useEvents(source: LogSource, isLive = false): Events {
  const [shapes] = useState(() => new Shapes());
  const [progress, setProgress] = useState<Pick<Events, "length" | "isLoading" | "error">>({
    length: 0,
    isLoading: true,
  });
  const goesOn = useEffectEvent(() => isLive);
  useEffect(() => {
    let isWanted = true;
    /** Returns whether more may follow. */
    async function readPiece() {
      const wasLive = goesOn();
      const [outline, isAtEnd] = await source.outline(shapes.length);
      if (!isWanted) return false;
      shapes.add(outline);
      const [length, isLoading] = [shapes.length, !isAtEnd];
      setProgress((old) =>
        old.length === length && old.isLoading === isLoading && !old.error ? old : { length, isLoading },
      );
      if (isAtEnd && wasLive) await pause(2000);
      return !isAtEnd || wasLive;
    }
    async function read() {
      while (isWanted) {
        try {
          if (!(await readPiece())) return;
        } catch (error) {
          setProgress({ length: shapes.length, isLoading: false, error: messageOf(error) });
          await pause(5000);
        }
      }
    }
    void read();
    return () => {
      isWanted = false;
    };
  }, [source, shapes]);
  return useMemo(() => ({ source, shapes, ...progress }), [source, shapes, progress]);
}

/** The texts of some rows. Those of the rows before stay until the new ones are there. */
export function useRows({ source, length }: Events, numbers: number[]): ReadonlyMap<number, EventRow> {
  // With the length in it, a running command's row is fetched again, and so gets its result.
  const wanted = JSON.stringify([length, numbers]);
  const load = useCallback(
    () => source.rows((JSON.parse(wanted) as [number, number[]])[1]),
    [source, wanted],
  );
  return useLoaded(load).latest ?? new Map();
}
