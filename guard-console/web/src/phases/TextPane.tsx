import { type ReactNode, useMemo } from "react";
import type { Problem } from "../calls";
import { highlight } from "../ui/highlight";

interface Props {
  text: string;
  format: string;
  problems: Problem[];
  onChange: (text: string) => void;
}

/** A plain text field, which lies unseen over a coloured copy of its text. */
export function TextPane({ text, format, problems, onChange }: Props): ReactNode {
  const coloured = useMemo(() => highlight(`${text}\n`, format), [text, format]);
  return (
    <section className="panel text-pane">
      <div className="scroll">
        <div className="listing">
          <div className="gutter" aria-hidden>
            {text.split("\n").map((_, index) => (
              <div
                key={index}
                className={problems.some(({ line }) => line === index + 1) ? "broken" : undefined}
              >
                {index + 1}
              </div>
            ))}
          </div>
          <pre aria-hidden>{coloured}</pre>
          <textarea
            aria-label="Text of the definition"
            wrap="off"
            spellCheck={false}
            value={text}
            onChange={(event) => onChange(event.target.value)}
          />
        </div>
      </div>
    </section>
  );
}
