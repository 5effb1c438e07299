import { useCallback, useEffect, useState } from "react";
import { messageOf } from "./words";

export interface Loaded<T> {
  value?: T;
  error?: string;
  /** The last value, also while that for a new question is on its way. */
  latest?: T;
  reload: () => void;
}

/** Loads a value, and loads it anew whenever `load` is another function. */
export function useLoaded<T>(load: () => Promise<T>): Loaded<T> {
  const [outcome, setOutcome] = useState<{ of: typeof load; value?: T; error?: string }>();
  const [turn, setTurn] = useState(0);
  useEffect(() => {
    let isWanted = true;
    load().then(
      (value) => isWanted && setOutcome({ of: load, value }),
      (error) => isWanted && setOutcome({ of: load, error: messageOf(error) }),
    );
    return () => {
      isWanted = false;
    };
  }, [load, turn]);
  const reload = useCallback(() => setTurn((turn) => turn + 1), []);
  const { value, error } = outcome?.of === load ? outcome : {};
  return { value, error, latest: outcome?.value, reload };
}

/** Reloads a while after each answer, for as long as `isLive`. */
export function useRefresh({ value, reload }: Loaded<unknown>, isLive: boolean): void {
  useEffect(() => {
    if (!isLive || value === undefined) return;
    const timer = setTimeout(reload, 3000);
    return () => clearTimeout(timer);
  }, [value, reload, isLive]);
}

export const pause = (milliseconds: number): Promise<void> =>
  new Promise((resolve) => setTimeout(resolve, milliseconds));
