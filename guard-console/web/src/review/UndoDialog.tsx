import { type ReactNode, useState } from "react";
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
  const [all, setAll] = useState(false);
  const loaded = useCall("undo/plan", { ...wanted, all });
  const plan = loaded.value;
  const { run, isBusy, error } = useAction();
  return (
    <Dialog
      title={wanted.to ? "Take the undo back" : `Undo in session ${wanted.session}`}
      isBusy={isBusy}
      onClose={onClose}
    >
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
        {!wanted.steps && (all || plan?.left.some(([reason]) => reason.includes("--all"))) && (
          <label className="flag grow">
            <input type="checkbox" checked={all} disabled={isBusy} onChange={() => setAll(!all)} /> Also what
            may be my own work (<code>--all</code>)
          </label>
        )}
        <button disabled={isBusy} onClick={onClose}>
          Cancel
        </button>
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
