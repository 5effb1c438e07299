// Tells of a new question in the tab's title, and in a notification.
import { type ReactNode, useEffect, useRef, useState } from "react";
import type { Question } from "../calls";
import { link } from "../route";
import { count } from "../ui/words";

export function useAlerts(questions: Question[] | undefined): void {
  const seen = useRef<Set<number>>(null);
  useEffect(() => {
    if (!questions) return;
    document.title = questions.length
      ? `(${questions.length}) ${count(questions.length, "question")} · guard-ebpf`
      : "guard-ebpf";
    const fresh = questions.findLast(({ id }) => seen.current?.has(id) === false);
    seen.current = new Set(questions.map(({ id }) => id));
    if (!fresh || window.Notification?.permission !== "granted") return;
    const notification = new Notification("An agent asks", {
      body: fresh.details[0]?.[1].slice(0, 200),
      tag: "question",
    });
    notification.onclick = () => {
      location.assign(link("now"));
      focus();
    };
  }, [questions]);
}

export function NotifyButton(): ReactNode {
  const [permission, setPermission] = useState(window.Notification?.permission);
  if (permission !== "default") return null;
  return (
    <button className="end" onClick={() => void Notification.requestPermission().then(setPermission)}>
      Notify me of questions
    </button>
  );
}
