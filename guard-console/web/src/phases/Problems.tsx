import type { ReactNode } from "react";
import type { Reading } from "../calls";
import { Prose } from "../ui/notices";
import { sentence } from "../ui/words";

/** What the guard's own validator says of the text. */
export function Problems({
  reading: { problems, warnings },
  choose,
}: {
  reading: Reading;
  choose: (phase: string) => void;
}): ReactNode {
  return (
    <ul className="problems" aria-label="Problems" aria-live="polite">
      {problems.length === 0 && <li className="allow">The guard accepts this definition.</li>}
      {problems.map(({ phase, line, message }, index) => (
        <li key={index}>
          <button
            className="link deny"
            disabled={phase === null}
            onClick={() => phase !== null && choose(phase)}
          >
            {line && `Line ${line}: `}
            <Prose text={sentence(message)} />
          </button>
        </li>
      ))}
      {warnings.map((warning) => (
        <li key={warning} className="ask">
          <Prose text={sentence(warning)} />
        </li>
      ))}
    </ul>
  );
}
