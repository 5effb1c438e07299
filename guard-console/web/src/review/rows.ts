// Lays changes out as rows: files in their folders, or in their steps.
import type { Change, Step } from "../calls";
import { clock } from "../ui/words";

export interface Row {
  key: string;
  depth: number;
  name: string;
  note?: string;
  change?: Change;
  step?: string;
  /** Its box ticks these files or steps. */
  ticks: string[];
}

interface Folder {
  change?: Change;
  inside: Map<string, Folder>;
}

/** Returns the rows of a folder's content, and the names of all the changes in it. */
function rowsIn(folder: Folder, path: string, depth: number): { rows: Row[]; names: string[] } {
  const parts = [...folder.inside]
    .sort(
      ([one, first], [other, second]) =>
        Number(!first.inside.size) - Number(!second.inside.size) || one.localeCompare(other),
    )
    .map(([name, entry]) => {
      // Folders that hold nothing but one folder share a row.
      for (
        let [only] = entry.inside;
        only && entry.inside.size === 1 && !entry.change && only[1].inside.size;
        [only] = entry.inside
      ) {
        [name, entry] = [`${name}/${only[0]}`, only[1]];
      }
      const [key, { change }] = [`${path}/${name}`, entry];
      const below = rowsIn(entry, key, depth + 1);
      const ticks = change ? [change.name, ...below.names] : below.names;
      const row: Row = { key, depth, name: entry.inside.size ? `${name}/` : name, change, ticks };
      return { rows: [row, ...below.rows], names: ticks };
    });
  return { rows: parts.flatMap(({ rows }) => rows), names: parts.flatMap(({ names }) => names) };
}

export function fileRows(changes: Change[]): Row[] {
  const top: Folder = { inside: new Map() };
  for (const change of changes.filter(({ is_git }) => !is_git)) {
    let folder = top;
    for (const name of change.name.split("/")) {
      const next = folder.inside.get(name) ?? { inside: new Map<string, Folder>() };
      folder.inside.set(name, next);
      folder = next;
    }
    folder.change = change;
  }
  return rowsIn(top, "", 0).rows;
}

export function stepRows(steps: Step[]): Row[] {
  return steps.flatMap(({ id, time, author, changes }) => [
    { key: id, depth: 0, name: author, note: `${id} ${clock(time)}`, ticks: [id] },
    ...changes.map((change) => ({
      key: `${id}/${change.name}`,
      depth: 1,
      name: change.description,
      change,
      step: id,
      ticks: [],
    })),
  ]);
}
