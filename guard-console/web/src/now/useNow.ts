// Follows the running sessions. The server holds each call back until it has news.
import { useEffect, useState } from "react";
import { call, CallError } from "../api";
import type { LiveLine, Now } from "../calls";
import { pause } from "../ui/useLoaded";

/** This many routine lines are kept, and as many others. */
const MOST_LINES = 200;

interface Followed {
  now?: Now;
  connection: "fine" | "lost" | "refused";
}

function newestFirst(lines: LiveLine[]): LiveLine[] {
  const sorted = lines.toSorted((one, other) => other.number - one.number);
  const kept = [true, false].flatMap((kind) =>
    sorted.filter((line) => line.is_routine === kind).slice(0, MOST_LINES),
  );
  return kept.sort((one, other) => other.number - one.number);
}

export function useNow(): Followed {
  const [followed, setFollowed] = useState<Followed>({ connection: "fine" });
  useEffect(() => {
    let isWanted = true;
    async function follow() {
      let known: Now | undefined;
      while (isWanted) {
        try {
          const fresh = await call("now", known?.latest ?? null);
          known = { ...fresh, lines: newestFirst([...fresh.lines, ...(known?.lines ?? [])]) };
          setFollowed({ now: known, connection: "fine" });
        } catch (error) {
          const isRefused = error instanceof CallError && error.status === 401;
          setFollowed({ now: known, connection: isRefused ? "refused" : "lost" });
          await pause(2000);
        }
      }
    }
    void follow();
    return () => {
      isWanted = false;
    };
  }, []);
  return followed;
}
