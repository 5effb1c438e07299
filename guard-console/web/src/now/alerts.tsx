// Tells of a new question in the tab's title, and in a notification.
import { type ReactNode, useEffect, useRef, useState } from "react";
import type { Question } from "../calls";
import { link } from "../route";
import { count } from "../ui/words";

export function useAlerts(questions: Question[] | undefined): void {
  // Whether each question was waiting. A command that is tried again keeps its question.
  const seen = useRef<Map<number, boolean>>(null);
  useEffect(() => {
    if (!questions) return;
    document.title = questions.length
      ? `(${questions.length}) ${count(questions.length, "question")} · guard-ebpf`
      : "guard-ebpf";
    const before = seen.current;
    const fresh = questions.findLast(
      ({ id, is_waiting }) => before && (!before.has(id) || (is_waiting && !before.get(id))),
    );
    seen.current = new Map(questions.map(({ id, is_waiting }) => [id, is_waiting]));
    if (!fresh || window.Notification?.permission !== "granted") return;
    const notification = new Notification("An agent asks", {
      body: fresh.details[0]?.[1].slice(0, 200),
      // Several tabs give one notification.
      tag: `${fresh.id} ${fresh.time}`,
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
