// Where a log's rows come from: the server, or a report's own data. guard-log/src/table.rs makes both.
import { call } from "../api";

export const MARK = { command: 1, refusal: 2, approval: 4, gap: 8, connection: 16, ofProcess: 32 };
const TEXTS = [
  "session",
  "kind",
  "outcome",
  "subject",
  "why",
  "answer",
  "result",
  "instead",
  "program",
  "folder",
] as const;
/** A search looks at this many of a row's first texts. */
const SEARCHED = 6;

export interface Outline {
  steps: number[];
  parents: number[];
  marks: number[];
  changes: [row: number, path: string][];
}

type PackedRow = [id: number, pid: number | null, texts: number[]];

export interface PackedRows {
  rows: PackedRow[];
  texts: Record<number, string>;
}

export type EventRow = Record<(typeof TEXTS)[number], string> & { id: number; pid: number | null };

export interface LogSource {
  /** Returns the next rows after those that are known, and whether they are the last so far. */
  outline: (known: number) => Promise<[Outline, boolean]>;
  rows: (numbers: number[]) => Promise<Map<number, EventRow>>;
  /** Returns the numbers of the rows that hold each word. */
  search: (query: string, known: number) => Promise<number[]>;
}

function unpack(
  numbers: number[],
  rows: (PackedRow | undefined)[],
  texts: PackedRows["texts"],
): Map<number, EventRow> {
  const unpacked = new Map<number, EventRow>();
  for (const [place, number] of numbers.entries()) {
    const [id, pid, indexes] = rows[place] ?? [];
    const named = TEXTS.map((name, at) => [name, texts[indexes?.[at] ?? 0] ?? ""]);
    if (indexes) unpacked.set(number, { id, pid, ...Object.fromEntries(named) } as EventRow);
  }
  return unpacked;
}

export function serverSource(session: string): LogSource {
  return {
    outline: (known) => call("log/outline", { session, known }),
    rows: (rows) =>
      call("log/rows", { session, rows }).then((packed) => unpack(rows, packed.rows, packed.texts)),
    search: (query, known) => call("log/search", { session, query, known }),
  };
}

export function heldSource(outline: Outline, { rows, texts }: PackedRows): LogSource {
  function search(query: string): number[] {
    let found = [...rows.keys()];
    for (const word of query.toLowerCase().split(/\s+/).filter(Boolean)) {
      const holds = (text: number, at: number) => at < SEARCHED && texts[text]?.toLowerCase().includes(word);
      found = found.filter((number) => rows[number]?.[2].some(holds));
    }
    return found;
  }
  return {
    outline: () => Promise.resolve([outline, true]),
    rows: (numbers) =>
      Promise.resolve(
        unpack(
          numbers,
          numbers.map((number) => rows[number]),
          texts,
        ),
      ),
    search: (query) => Promise.resolve(search(query)),
  };
}
