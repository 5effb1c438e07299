import { type ReactNode, useState } from "react";
import type { Now } from "../calls";
import { Empty, Failure, Loading } from "../ui/notices";
import { clock, sentence } from "../ui/words";
import { QuestionCard } from "./QuestionCard";
import { SessionCard } from "./SessionCard";

const MOST_QUESTIONS = 50;

export function NowScreen({ now }: { now?: Now }): ReactNode {
  const [outcome, setOutcome] = useState<{ text: string; known: number[] }>();
  const [showsAll, setShowsAll] = useState(true);
  if (!now) return <Loading what="the sessions" />;
  const questions = now.questions.toSorted((one, other) => Number(other.is_waiting) - Number(one.is_waiting));
  const noteOutcome = (text: string) => setOutcome({ text, known: questions.map(({ id }) => id) });
  const lines = now.lines.filter((line) => showsAll || !line.is_routine);
  return (
    <div className="now">
      <div className="stack">
        {now.problems.map((problem) => (
          <Failure key={problem} error={problem} />
        ))}
        {questions.length > 0 && <h2>Questions</h2>}
        {questions.slice(0, MOST_QUESTIONS).map((question) => (
          <QuestionCard key={question.id} question={question} onAnswered={noteOutcome} />
        ))}
        {questions.length > MOST_QUESTIONS && (
          <p className="dim">{questions.length - MOST_QUESTIONS} more follow when these are answered.</p>
        )}
        {/* Below a newer question it would read as the answer to that. */}
        {outcome && questions.every(({ id }) => outcome.known.includes(id)) && (
          <p className="banner" role="status">
            {sentence(outcome.text)}
          </p>
        )}
        <h2>Sessions</h2>
        {now.sessions.map((session) => (
          <SessionCard key={session.id} session={session} />
        ))}
        {now.sessions.length === 0 && (
          <Empty title={now.has_controller ? "No session is running" : "The guard is not running"}>
            Start an agent in your project with{" "}
            <code>{now.has_controller ? "" : "sudo "}guard-ebpf run -- claude</code>, and it shows up here.
          </Empty>
        )}
      </div>
      <section className="panel" aria-label="Decisions">
        <header>
          <h2>Decisions</h2>
          <label className="end">
            <input
              type="checkbox"
              checked={showsAll}
              onChange={(event) => setShowsAll(event.target.checked)}
            />{" "}
            Routine ones too
          </label>
        </header>
        <ol className="feed" tabIndex={0}>
          {lines.map((line) => (
            <li key={line.number} title={`Session ${line.session}`}>
              <time className="dim">{clock(line.time)}</time>
              <span className={`tag ${line.is_refusal ? "deny" : line.is_routine ? "" : "ask"}`}>
                {line.label}
              </span>
              <code>{line.text}</code>
            </li>
          ))}
          {lines.length === 0 && (
            <li className="dim pad">
              What the agents do appears here as it happens. The Log has all that came before.
            </li>
          )}
        </ol>
      </section>
    </div>
  );
}
