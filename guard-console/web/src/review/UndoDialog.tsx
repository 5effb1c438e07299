import type { ReactNode } from "react";
import { call, useCall } from "../api";
import type { UndoResult, UndoWanted } from "../calls";
import { Dialog } from "../ui/Dialog";
import { Failure, Prose, When } from "../ui/notices";
import { useAction } from "../ui/useAction";

interface Props {
  wanted: UndoWanted;
  onDone: (result: UndoResult) => void;
  onClose: () => void;
}

/** Shows the plan of an undo. The server does no more than that. */
export function UndoDialog({ wanted, onDone, onClose }: Props): ReactNode {
  const loaded = useCall("undo/plan", wanted);
  const plan = loaded.value;
  const { run, isBusy, error } = useAction();
  return (
    <Dialog title={wanted.to ? "Take the undo back" : "The plan of this undo"} onClose={onClose}>
      <When loaded={loaded} what="the plan">
        {({ actions, left, is_empty, is_running }) => (
          <div className="scroll stack">
            {is_empty && <p>There is nothing to undo.</p>}
            <pre>{actions.map(([verb, subject]) => `${verb.padEnd(8)} ${subject}`).join("\n")}</pre>
            {left.map(([reason, names]) => (
              <div key={reason} className="banner ask">
                <Prose text={reason} />:<pre>{names.join("\n")}</pre>
              </div>
            ))}
            {is_running && !is_empty && (
              <p className="dim">The session is still running, and its agent may change these files again.</p>
            )}
          </div>
        )}
      </When>
      <Failure error={error} retry={loaded.reload} />
      <footer>
        <button onClick={onClose}>Cancel</button>
        <button
          className="primary"
          disabled={!plan || plan.is_empty || isBusy}
          onClick={() => plan && run(() => call("undo/apply", plan.id).then(onDone))}
        >
          {isBusy ? "Putting back…" : "Go ahead"}
        </button>
      </footer>
    </Dialog>
  );
}
