import { memo, type ReactNode } from "react";
import type { DiffLine } from "../calls";
import { highlight } from "./highlight";

const TONES: Record<string, string> = { "+": "added", "-": "removed", "@": "hunk" };

/** Each line's numbers before and after the change. */
function numbered(lines: DiffLine[]): [before: string, after: string][] {
  let [before, after] = [0, 0];
  return lines.map(([sign, text]) => {
    if (sign !== "@") return [sign === "+" ? "" : String(before++), sign === "-" ? "" : String(after++)];
    [before, after] = [Number(/-(\d+)/.exec(text)?.[1]), Number(/\+(\d+)/.exec(text)?.[1])];
    return ["", ""];
  });
}

export const Diff = memo(function Diff({ name, lines }: { name: string; lines: DiffLine[] }): ReactNode {
  const numbers = numbered(lines);
  return (
    <table className="diff" aria-label={`Diff of ${name}`}>
      <tbody>
        {lines.map(([sign, text], index) => (
          <tr key={index} className={TONES[sign]}>
            <td>{numbers[index]?.[0]}</td>
            <td>{numbers[index]?.[1]}</td>
            <td>{sign === "@" ? "" : sign}</td>
            <td>{sign === "@" ? text : highlight(text, name)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
});
