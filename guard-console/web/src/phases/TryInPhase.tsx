import { type ReactNode, useState } from "react";
import { call } from "../api";
import type { Decision } from "../calls";
import { Verdict } from "../ui/Facts";
import { Failure } from "../ui/notices";
import { Tabs } from "../ui/Tabs";
import { useAction } from "../ui/useAction";
import type { Draft } from "./Draft";

export function TryInPhase({ draft, text, phase }: { draft: Draft; text: string; phase: string }): ReactNode {
  const [kind, setKind] = useState("Command");
  const [subject, setSubject] = useState("");
  const [outcome, setOutcome] = useState<{ about: string; decision: Decision }>();
  const { run, isBusy, error } = useAction();
  // A verdict is shown only beside what it is about.
  const about = (version: string) => JSON.stringify([version, phase, kind, subject]);
  async function judge() {
    const settled = await draft.settled();
    const decision = await call("phases/try", { ...settled, phase, subject, is_path: kind === "Path" });
    setOutcome({ about: about(settled.text), decision });
  }
  return (
    <section className="card try" aria-label="Try in a phase">
      <div className="row">
        <h2>Try in {phase}</h2>
        <Tabs label="What to try" names={["Command", "Path"]} value={kind} onChange={setKind} />
      </div>
      <form className="row" onSubmit={(event) => (event.preventDefault(), run(judge))}>
        <input
          className="grow code"
          required
          aria-label={`${kind} to try`}
          placeholder={kind === "Path" ? "src/main.rs" : "git push"}
          spellCheck={false}
          value={subject}
          onChange={(event) => setSubject(event.target.value)}
        />
        <button disabled={isBusy}>Try</button>
      </form>
      <Failure error={error} />
      {outcome?.about === about(text) && <Verdict decision={outcome.decision} />}
    </section>
  );
}
