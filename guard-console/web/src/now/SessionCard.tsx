import { type ReactNode, useState } from "react";
import { call } from "../api";
import type { RunningSession } from "../calls";
import { link } from "../route";
import { Failure } from "../ui/notices";
import { useAction } from "../ui/useAction";
import { clock, count } from "../ui/words";

export function SessionCard({ session }: { session: RunningSession }): ReactNode {
  const { id, phase, is_frozen: isFrozen } = session;
  const [path, setPath] = useState("");
  const [granted, setGranted] = useState("");
  const { run, isBusy, error } = useAction();
  async function grant() {
    await call("steer", { action: "grant", session: id, path });
    setGranted(path);
    setPath("");
  }
  return (
    <article className="card" aria-label={`Session ${id}`}>
      <p className="row">
        <b>{session.project}</b>
        <span className={`tag ${isFrozen ? "deny" : "allow"}`}>{isFrozen ? "frozen" : "running"}</span>
        {session.mode === "audit" && <span className="tag ask">audit: nothing is refused</span>}
        <span className="row end">
          <a href={link("review", id)}>Review</a>
          <a href={link("log", id)}>Log</a>
          {phase && <a href={link("runs", id)}>Run</a>}
        </span>
      </p>
      <p className="dim">
        {id}, since {clock(session.started)}: {count(session.processes, "process")},{" "}
        {count(session.commands, "command")}, {count(session.refusals, "refusal")}
      </p>
      {phase && (
        <p className="row">
          <span className="tag accent">
            {phase.phase === null ? "phases are off" : `phase ${phase.phase}`}
          </span>
          {phase.limits.map(({ name, used, limit }) => (
            <span key={name} className="tag">
              {used} of {limit} {name.replace("_", " ")}
            </span>
          ))}
          <span className="dim">{phase.instructions}</span>
        </p>
      )}
      <Failure error={session.policy_error ?? undefined} />
      <form className="row" onSubmit={(event) => (event.preventDefault(), run(grant))}>
        <button
          type="button"
          disabled={isBusy}
          onClick={() => run(() => call("steer", { action: isFrozen ? "thaw" : "freeze", session: id }))}
        >
          {isFrozen ? "Thaw" : "Freeze"}
        </button>
        <input
          className="grow"
          required
          aria-label="Path to grant"
          placeholder="A path that it may change, such as ~/notes"
          value={path}
          onChange={(event) => setPath(event.target.value)}
        />
        <button disabled={isBusy}>Grant</button>
      </form>
      {granted && (
        <p role="status">
          It may now change <code>{granted}</code>.
        </p>
      )}
      <Failure error={error} />
    </article>
  );
}
