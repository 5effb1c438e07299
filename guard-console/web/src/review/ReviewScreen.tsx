import { type ReactNode, useState } from "react";
import { useCall } from "../api";
import type { Change, Review, Session, UndoResult, UndoWanted } from "../calls";
import { Figures } from "../ui/Facts";
import { Empty, Failure, When } from "../ui/notices";
import { WithSession } from "../ui/pickers";
import { Tabs } from "../ui/Tabs";
import { count } from "../ui/words";
import { ChangeDiff } from "./ChangeDiff";
import { ChangeList } from "./ChangeList";
import { Highlights } from "./Highlights";
import { fileRows, type Row, stepRows } from "./rows";
import { UndoDialog } from "./UndoDialog";

export function ReviewScreen({ wanted }: { wanted: string }): ReactNode {
  return (
    <WithSession screen="review" wanted={wanted}>
      {(session) => <SessionReview session={session} />}
    </WithSession>
  );
}

/** The last undo in each session, whose way back outlives a visit to another screen. */
const results = new Map<string, UndoResult>();

function SessionReview({ session }: { session: Session }): ReactNode {
  const loaded = useCall("review", session.id);
  const [undo, setUndo] = useState<UndoWanted>();
  const [result, setResult] = useState(results.get(session.id));
  const wayBack = result?.way_back;
  function finish(done: UndoResult) {
    results.set(session.id, done);
    setResult(done);
    setUndo(undefined);
    loaded.reload();
  }
  return (
    <>
      {result && (
        <div className={`banner ${result.is_complete ? "allow" : "deny"}`} role="status">
          <p className="row">
            Put back {count(result.restored, "path")}.
            {!result.is_complete && " Not everything could be brought back."}
            {wayBack && (
              <button onClick={() => setUndo({ session: session.id, to: wayBack })}>
                Take the undo back
              </button>
            )}
            {wayBack && (
              <code className="dim end">
                guard-ebpf undo --session {session.id} --to {wayBack}
              </code>
            )}
          </p>
          {result.remarks.length > 0 && <pre>{result.remarks.join("\n")}</pre>}
        </div>
      )}
      <When loaded={loaded} what="the changes">
        {(review) => (
          <Changes key={wayBack} session={session} review={review} reload={loaded.reload} onUndo={setUndo} />
        )}
      </When>
      {undo && <UndoDialog wanted={undo} onDone={finish} onClose={() => setUndo(undefined)} />}
    </>
  );
}

interface ChangesProps {
  session: Session;
  review: Review;
  reload: () => void;
  onUndo: (wanted: UndoWanted) => void;
}

const pathsOf = ({ path, from }: Change) => (from ? [path, from] : [path]);

function Changes({ session, review, reload, onUndo }: ChangesProps): ReactNode {
  const [tab, setTab] = useState("Files");
  const [ticked, setTicked] = useState<ReadonlySet<string>>(new Set());
  const [picked, setPicked] = useState<string>();
  const isOfFiles = tab === "Files";
  const rows = isOfFiles ? fileRows(review.changes) : stepRows(review.steps);
  const chosen: Row | undefined =
    rows.find(({ key }) => key === picked) ?? rows.find(({ change }) => change && !change.is_git);
  const files = review.changes.filter((change) => !change.is_git);
  const tickedFiles = files.filter(({ name }) => ticked.has(name));
  const tickedSteps = review.steps.map(({ id }) => id).filter((id) => ticked.has(id));
  const number = (isOfFiles ? tickedFiles : tickedSteps).length;
  const undoTicked = () =>
    onUndo({
      session: session.id,
      ...(isOfFiles ? { paths: tickedFiles.flatMap(pathsOf) } : { steps: tickedSteps }),
    });
  function switchTo(name: string) {
    setTab(name);
    setTicked(new Set());
  }
  return (
    <>
      <Failure error={review.warning ?? undefined} />
      <div className="row">
        <Figures
          figures={[
            ["changed path", files.length],
            ["deletion", files.filter(({ kind }) => kind === "deleted").length, "deny"],
            ["command", session.commands],
            ["refusal", session.refusals, "deny"],
            ["approval", session.approvals, "ask"],
          ]}
        />
        <span className="row end">
          {!session.has_ended && <button onClick={reload}>Refresh</button>}
          <button disabled={review.changes.length === 0} onClick={() => onUndo({ session: session.id })}>
            Undo everything…
          </button>
          <button className="primary" disabled={number === 0} onClick={undoTicked}>
            Undo {number ? count(number, isOfFiles ? "file" : "step") : "ticked"}…
          </button>
        </span>
      </div>
      <div className="review">
        <section className="panel" aria-label="Changes">
          <header>
            <Tabs label="Show changes as" names={["Files", "Steps"]} value={tab} onChange={switchTo} />
          </header>
          {rows.length > 0 ? (
            <ChangeList
              rows={rows}
              chosen={chosen}
              choose={setPicked}
              ticked={ticked}
              setTicked={setTicked}
            />
          ) : (
            <Empty title="No file differs from the session's start">
              {isOfFiles && review.steps.length > 0 && "Steps shows what came and went."}
            </Empty>
          )}
        </section>
        <section className="panel" aria-label="Diff">
          {chosen?.change ? (
            <ChangeDiff session={session.id} change={chosen.change} step={chosen.step} />
          ) : (
            <p className="dim pad">Choose a file to see its diff.</p>
          )}
        </section>
        <Highlights review={review} />
      </div>
    </>
  );
}
