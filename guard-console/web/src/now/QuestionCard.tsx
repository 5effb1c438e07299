import { type ReactNode, useEffect, useState } from "react";
import { call } from "../api";
import type { Question, Reply } from "../calls";
import { Facts } from "../ui/Facts";
import { Failure } from "../ui/notices";
import { useAction } from "../ui/useAction";
import { clock } from "../ui/words";

const AS_CODE = ["Folder", "Started by", "Rule", "Would open", "Exception"];

/** A click that comes sooner after a button has appeared or moved was meant for another one. */
const STEADY_MILLISECONDS = 600;

export function QuestionCard({
  question,
  onAnswered,
}: {
  question: Question;
  onAnswered: (outcome: string) => void;
}): ReactNode {
  const [message, setMessage] = useState("");
  const [isAnswered, setAnswered] = useState(false);
  const { run, isBusy, error } = useAction();
  const [top, setTop] = useState<number>();
  const [steadyTop, setSteadyTop] = useState<number>();
  useEffect(() => {
    const timer = setTimeout(() => setSteadyTop(top), STEADY_MILLISECONDS);
    return () => clearTimeout(timer);
  }, [top]);
  const hasMoved = top === undefined || top !== steadyTop;
  const answer = (reply: Reply) =>
    run(async () => {
      onAnswered(await call("answer", { question: question.id, answer: reply }));
      setAnswered(true);
    });
  const reject = () => answer({ Rejected: { message: message.trim() || null } });
  const [command, ...details] = question.details.filter(([label]) => label !== "State");
  const shown = ([label, text]: [string, string]): [string, ReactNode] => [
    label,
    AS_CODE.includes(label) ? (
      <code>{text}</code>
    ) : ["Would lose", "No undo"].includes(label) ? (
      <b className="deny">{text}</b>
    ) : (
      text
    ),
  ];
  return (
    <article className="card question" aria-label={`Question ${question.id}`}>
      <p className="row">
        <span className={`tag ${question.is_waiting ? "ask" : ""}`}>
          {question.is_waiting ? "waiting now" : "refused; an approval covers the next try"}
        </span>
        <span className="dim end">
          Question {question.id}, session {question.session}, {clock(question.time)}
        </span>
      </p>
      <pre className="command">{command?.[1]}</pre>
      <Facts facts={details.map(shown)} />
      <fieldset
        ref={(row) => void (row && setTop(row.offsetTop))}
        className="row"
        disabled={isBusy || isAnswered}
      >
        {question.can_be_once && (
          <button className="primary" disabled={hasMoved} onClick={() => answer("Once")}>
            Approve once
          </button>
        )}
        <button
          className={question.can_be_once ? undefined : "primary"}
          disabled={hasMoved}
          onClick={() => answer("ForSession")}
        >
          For the session
        </button>
        <button
          disabled={hasMoved || !question.can_last}
          title={`Also in later sessions in ${question.project}`}
          onClick={() => answer("Always")}
        >
          Always
        </button>
        <span className="row grow">
          <input
            className="grow"
            aria-label="Message for the agent"
            placeholder="Tell the agent why not"
            value={message}
            onChange={(event) => setMessage(event.target.value)}
            onKeyDown={(event) => event.key === "Enter" && reject()}
          />
          <button className="danger" disabled={hasMoved} onClick={reject}>
            Reject
          </button>
        </span>
      </fieldset>
      <Failure error={error} />
    </article>
  );
}
