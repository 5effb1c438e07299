import type { ReactNode } from "react";
import type { Review } from "../calls";

const MOST_SHOWN = 100;

const often = (times: number) => (times > 1 ? `${times.toLocaleString()} times` : "");

/** What a session did beside changing files. */
export function Highlights({ review }: { review: Review }): ReactNode {
  const plain = (texts: string[]) => texts.map((text) => [text, ""]);
  const groups: [title: string, entries: string[][], isAlwaysShown: boolean][] = [
    [
      "Will run as you",
      plain(review.changes.filter((change) => change.runs_as_you).map(({ name }) => name)),
      false,
    ],
    [
      "Commits and branches",
      review.changes
        .filter((change) => change.is_git)
        .map(({ kind, description, authors }) => [`${kind} ${description}`, authors.at(-1) ?? ""]),
      true,
    ],
    ["Pushed", plain(review.pushes), false],
    [
      "Refused",
      review.refusals.map(({ what, why, times }) => [what, [often(times), why].filter(Boolean).join(": ")]),
      true,
    ],
    [
      "Databases",
      review.statements.map(([what, loss]) => [what, loss ? `lost ${loss}` : "nothing of yours"]),
      false,
    ],
    ["Connections", review.connections.map(([to, times]) => [to, often(times)]), true],
    ["Secrets used", plain(review.secrets), true],
    ["Read in other projects", plain(review.read_elsewhere), false],
  ];
  return (
    <aside className="panel highlights" aria-label="Highlights" tabIndex={0}>
      {groups
        .filter(([, entries, isAlwaysShown]) => isAlwaysShown || entries.length > 0)
        .map(([title, entries]) => (
          <section key={title} aria-label={title}>
            <h3>{title}</h3>
            <ul>
              {entries.slice(0, MOST_SHOWN).map(([text, note], index) => (
                <li key={index}>
                  <code>{text}</code> <small className="dim">{note}</small>
                </li>
              ))}
              {entries.length === 0 && <li className="dim">None</li>}
              {entries.length > MOST_SHOWN && (
                <li className="dim">The Log has {entries.length - MOST_SHOWN} more.</li>
              )}
            </ul>
          </section>
        ))}
    </aside>
  );
}
