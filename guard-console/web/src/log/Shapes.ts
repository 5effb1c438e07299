// The time, parent and marks of each row, from which the tree and the timeline are laid out.
import { MARK, type Outline } from "./source";

/** A command with more children than this starts folded. */
const CROWD = 12;

export type Period = [from: number, to: number];

export class Shapes {
  private readonly times: number[] = [];
  private readonly parents: number[] = [];
  private readonly marks: number[] = [];
  private readonly children = new Map<number, number[]>();
  /** The rows that have changed a file, each with the place of its path in `paths`. */
  private readonly changes: [row: number, path: number][] = [];
  private readonly paths = new Map<string, number>();

  get length(): number {
    return this.times.length;
  }

  add({ steps, parents, marks, changes }: Outline): void {
    let time = 0;
    for (const [place, step] of steps.entries()) {
      const [row, distance, own] = [this.length, parents[place] ?? 0, marks[place] ?? 0];
      const parent = distance ? row - distance : -1;
      this.times.push((time += step));
      this.parents.push(parent);
      this.marks.push(own);
      // What no process did, such as an answer, has no place in the tree.
      if (parent < 0 && !(own & (MARK.ofProcess | MARK.gap))) continue;
      const siblings = this.children.get(parent);
      if (siblings) siblings.push(row);
      else this.children.set(parent, [row]);
    }
    for (const [row, path] of changes) {
      const place = this.paths.get(path) ?? this.paths.size;
      this.paths.set(path, place);
      this.changes.push([row, place]);
    }
  }

  time(row: number): number {
    return this.times[row] ?? 0;
  }

  has(row: number, mark: number): boolean {
    return ((this.marks[row] ?? 0) & mark) !== 0;
  }

  childCount(row: number): number {
    return this.children.get(row)?.length ?? 0;
  }

  /** The commands that led to a row, nearest first. */
  chain(row: number, most = 200): number[] {
    const chain = [];
    for (
      let above = this.parents[row] ?? -1;
      above >= 0 && chain.length < most;
      above = this.parents[above] ?? -1
    )
      chain.push(above);
    return chain;
  }

  /** Those of the `found` rows, or else of the first `length`, that lie in the period. */
  matching(length: number, found: number[] | null, period: Period | null): number[] {
    const [[from, to], rows] = [period ?? [-Infinity, Infinity], [] as number[]];
    for (let place = 0; place < (found?.length ?? length); place++) {
      const row = found?.[place] ?? place;
      if (row < length && this.time(row) >= from && this.time(row) < to) rows.push(row);
    }
    return rows;
  }

  /** The last change of each path among these rows. */
  changedFiles(rows: number[]): Outline["changes"] {
    const [isWanted, last] = [this.flags(rows), new Int32Array(this.paths.size).fill(-1)];
    for (const [row, path] of this.changes) if (isWanted[row]) last[path] = row;
    const files: Outline["changes"] = [];
    for (const [path, place] of this.paths) if (last[place] !== -1) files.push([last[place] ?? 0, path]);
    return files;
  }

  /** The rows that have any of these marks. */
  marked(rows: number[], marks: number): number[] {
    return rows.filter((row) => this.has(row, marks));
  }

  count(rows: number[], mark: number): number {
    let count = 0;
    for (const row of rows) if (this.has(row, mark)) count++;
    return count;
  }

  startsOpen(row: number): boolean {
    return this.parents[row] === -1 || this.childCount(row) <= CROWD;
  }

  /** The rows of the tree from top to bottom: the `wanted` ones, and the commands that led to them. */
  tree(wanted: number[], isOpen: (row: number) => boolean): number[] {
    const [leadsOn, shown] = [this.flags(wanted), [] as number[]];
    for (let row = this.length - 1; row >= 0; row--) {
      const parent = this.parents[row] ?? -1;
      if (leadsOn[row] && parent >= 0) leadsOn[parent] = 1;
    }
    // A stack, since a chain of commands can be deeper than recursion goes.
    const waiting = this.children.get(-1)?.toReversed() ?? [];
    for (let row = waiting.pop(); row !== undefined; row = waiting.pop()) {
      if (!leadsOn[row]) continue;
      shown.push(row);
      const below = this.children.get(row);
      if (below && isOpen(row)) for (const child of below.toReversed()) waiting.push(child);
    }
    return shown;
  }

  private flags(rows: number[]): Uint8Array {
    const flags = new Uint8Array(this.length);
    for (const row of rows) flags[row] = 1;
    return flags;
  }
}
