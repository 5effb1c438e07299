// The address after # names a screen, and what it shows: #/review/SESSION.
import { useSyncExternalStore } from "react";

function subscribe(changed: () => void): () => void {
  addEventListener("hashchange", changed);
  return () => removeEventListener("hashchange", changed);
}

export function useRoute(): { screen: string; subject: string } {
  const hash = useSyncExternalStore(subscribe, () => location.hash);
  const [, screen = "now", subject = ""] = hash.split("/");
  return { screen, subject: /^\w*$/.test(subject) ? subject : "" };
}

export const link = (screen: string, subject = ""): string => `#/${screen}${subject && "/"}${subject}`;
