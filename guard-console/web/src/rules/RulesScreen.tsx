import { type ReactNode, useState } from "react";
import { call } from "../api";
import type { Decision, Tried } from "../calls";
import { Verdict } from "../ui/Facts";
import { Failure } from "../ui/notices";
import { type ProjectChoice, WithProject } from "../ui/pickers";
import { useAction } from "../ui/useAction";
import { ExceptionDialog } from "./ExceptionDialog";
import { Packs } from "./Packs";

export function RulesScreen(choice: ProjectChoice): ReactNode {
  return (
    <WithProject {...choice}>
      {(project, picker) => (
        <>
          <div className="row">
            {picker}
            <span className="dim">The rules and verdicts are those of a session in this project.</span>
          </div>
          <div className="rules" key={project}>
            <TryCommand project={project} />
            <Packs project={project} />
          </div>
        </>
      )}
    </WithProject>
  );
}

function TryCommand({ project }: { project: string | null }): ReactNode {
  const [command, setCommand] = useState("");
  const [outcome, setOutcome] = useState<{ tried: Tried; decision: Decision; note?: string }>();
  const [isExcepting, setExcepting] = useState(false);
  const { run, isBusy, error } = useAction();
  const judge = (tried: Tried, note?: string) => {
    setOutcome(undefined);
    run(async () => setOutcome({ tried, decision: await call("rules/try", tried), note }));
  };
  return (
    <section className="card" aria-label="Try a command">
      <h2>Try a command</h2>
      <form className="row" onSubmit={(event) => (event.preventDefault(), judge({ project, command }))}>
        <input
          className="grow code"
          required
          aria-label="Command"
          placeholder="git push --force"
          spellCheck={false}
          value={command}
          onChange={(event) => setCommand(event.target.value)}
        />
        <button className="primary" disabled={isBusy}>
          Try
        </button>
      </form>
      <Failure error={error} />
      {outcome?.note && <p className="banner allow">{outcome.note}</p>}
      {outcome ? (
        <Verdict decision={outcome.decision}>
          {outcome.decision.verdict !== "allow" && (
            <button className="end" onClick={() => setExcepting(true)}>
              This is a false alarm…
            </button>
          )}
        </Verdict>
      ) : (
        <p className="dim">Nothing is run. If a verdict is wrong, you can make an exception from it.</p>
      )}
      {outcome && isExcepting && (
        <ExceptionDialog
          tried={outcome.tried}
          onClose={() => setExcepting(false)}
          onSaved={(note) => {
            setExcepting(false);
            judge(outcome.tried, note);
          }}
        />
      )}
    </section>
  );
}
