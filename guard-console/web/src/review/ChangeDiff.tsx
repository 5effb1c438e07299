import type { ReactNode } from "react";
import { useCall } from "../api";
import type { Change } from "../calls";
import { Diff } from "../ui/Diff";
import { Prose, When } from "../ui/notices";
import { Kind } from "./ChangeList";

/** Only a change's last authors are named. */
const MOST_AUTHORS = 5;

/** Without a step, it shows what the whole session did to the file. */
export function ChangeDiff({
  session,
  change,
  step,
}: {
  session: string;
  change: Change;
  step?: string;
}): ReactNode {
  const loaded = useCall("review/diff", { session, path: change.path, step });
  return (
    <>
      <header className="wrap">
        <b>{change.description}</b>
        <Kind change={change} />
        {change.is_from_outside && <span className="tag">from outside the session</span>}
        {!change.is_recoverable && <span className="tag deny">cannot be brought back</span>}
        <ul className="authors dim" aria-label="Changed by">
          {change.authors.slice(-MOST_AUTHORS).map((author, index) => (
            <li key={index}>
              by <code>{author}</code>
            </li>
          ))}
        </ul>
      </header>
      <div className="scroll" tabIndex={0}>
        <When loaded={loaded} what="the diff">
          {({ lines, note }) => (
            <>
              <Diff name={change.name} lines={lines} />
              {note && (
                <p className="dim pad">
                  <Prose text={note} />
                </p>
              )}
            </>
          )}
        </When>
      </div>
    </>
  );
}
