import { type ReactNode, useEffect, useRef, useState } from "react";
import { CallError } from "../api";
import { Failure } from "../ui/notices";
import { useAction } from "../ui/useAction";
import type { Draft, DraftState } from "./Draft";
import { finishTyping } from "./fields";

/** The file's name, undo and redo, saving, and the command that uses what was saved. */
export function FileBar({
  draft,
  state,
  onClose,
}: {
  draft: Draft;
  state: DraftState;
  onClose: () => void;
}): ReactNode {
  const { place, text, saved, reading, past, future } = state;
  const [typed, setTyped] = useState<string>();
  const [hasConflict, setConflict] = useState(false);
  const { run, isBusy, error } = useAction();
  const form = useRef<HTMLFormElement>(null);
  const path = typed ?? place.path;
  const isSaved = text === saved?.text && path === place.path;
  useEffect(() => {
    function press(event: KeyboardEvent) {
      if (!(event.ctrlKey || event.metaKey) || event.key !== "s") return;
      event.preventDefault();
      form.current?.requestSubmit();
    }
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  }, []);
  async function save() {
    setConflict(false);
    const faulty = finishTyping();
    faulty?.focus();
    if (faulty) throw new Error("Nothing is saved. Mend the marked field, or press Escape in it.");
    await draft.save(path).catch((error: unknown) => {
      setConflict(error instanceof CallError && error.status === 409 && !!saved && path === place.path);
      throw error;
    });
    setTyped(undefined);
  }
  const close = () =>
    (text === saved?.text || past.length === 0 || confirm("Close without saving?")) && onClose();
  return (
    <>
      <form ref={form} className="row" onSubmit={(event) => (event.preventDefault(), run(save))}>
        <button type="button" onClick={close}>
          Close
        </button>
        <input
          className="grow code"
          required
          aria-label="File"
          title={place.project ? `A relative path starts at ${place.project}` : undefined}
          value={path}
          onChange={(event) => setTyped(event.target.value)}
        />
        <button
          type="button"
          disabled={past.length === 0}
          title="Ctrl+Z"
          onClick={() => draft.travel("past")}
        >
          Undo
        </button>
        <button
          type="button"
          disabled={future.length === 0}
          title="Ctrl+Shift+Z"
          onClick={() => draft.travel("future")}
        >
          Redo
        </button>
        <button className={isSaved ? undefined : "primary"} disabled={isBusy} title="Ctrl+S">
          {isSaved ? "Saved" : "Save"}
        </button>
      </form>
      {hasConflict ? (
        <p className="banner deny" role="alert">
          {error}. Save under another name, or{" "}
          <button onClick={() => run(() => draft.reopen().then(() => setConflict(false)))}>
            Open it as it is now
          </button>
          , which Undo takes back.
        </p>
      ) : (
        <Failure error={error} />
      )}
      {isSaved && reading.problems.length === 0 && (
        <p className="banner allow row" role="status">
          Hold an agent to these phases with <code className="select-all">{reading.command}</code>
          <button onClick={() => void navigator.clipboard.writeText(reading.command)}>Copy</button>
          <span className="dim">Without the service it needs sudo.</span>
        </p>
      )}
    </>
  );
}
