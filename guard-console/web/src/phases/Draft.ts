// A file in the editor. Its text is the truth: the server writes each edit of the graph into it.
import { call } from "../api";
import type { Place, Reading } from "../calls";
import type { Point } from "../graph/layout";
import type { Positions } from "../graph/PhaseGraph";
import { messageOf } from "../ui/words";
import { Definition } from "./Definition";
import { DIALECTS } from "./dialects";

const MOST_UNDONE = 200;
/** Keys that are typed within this many milliseconds of each other are one step to undo. */
const BURST = 800;

interface Moment {
  text: string;
  positions: Positions;
}

export interface DraftState extends Moment {
  place: Place;
  /** The file as it was opened or saved. A new one has none. */
  saved?: { text: string; version: string };
  reading: Reading;
  /** The last one that the text has given, with the edits that are on their way into the text. */
  definition: Definition;
  /** The text has a mistake of syntax, so the graph is from before. */
  isUnreadable: boolean;
  past: Moment[];
  future: Moment[];
  error?: string;
}

const definitionOf = ({ format, value }: Reading) => new Definition(DIALECTS[format], value);

export class Draft {
  private state: DraftState;
  private readonly listeners = new Set<() => void>();
  /** Each job works on the text that the one before has left. */
  private queue: Promise<unknown> = Promise.resolve();
  private waiting = 0;
  private lastTyped = 0;

  constructor(place: Place, reading: Reading, version?: string) {
    const { text, value } = reading;
    const saved = version ? { text, version } : undefined;
    this.state = {
      place,
      text,
      saved,
      reading,
      definition: definitionOf(reading),
      isUnreadable: value === null,
      positions: new Map(),
      past: [],
      future: [],
    };
  }

  readonly snapshot = (): DraftState => this.state;

  readonly subscribe = (listener: () => void): (() => void) => {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  };

  get isUnsaved(): boolean {
    return this.waiting > 0 || this.state.text !== this.state.saved?.text;
  }

  private update(change: Partial<DraftState>): void {
    this.state = { ...this.state, ...change };
    for (const listener of this.listeners) listener();
  }

  private enqueue<T>(job: () => Promise<T>): Promise<T> {
    this.waiting += 1;
    const done = this.queue.then(job).finally(() => {
      this.waiting -= 1;
      const { reading } = this.state;
      if (this.waiting === 0 && reading.value !== null) this.update({ definition: definitionOf(reading) });
    });
    this.queue = done.catch(() => undefined);
    return done;
  }

  private inBackground(job: () => Promise<void>): void {
    this.enqueue(job).catch((error) => this.update({ error: messageOf(error) }));
  }

  private remember(): void {
    const { text, positions, past } = this.state;
    this.update({ past: [...past.slice(1 - MOST_UNDONE), { text, positions }], future: [] });
  }

  private take(reading: Reading): void {
    this.update({ reading, isUnreadable: reading.value === null, error: undefined });
  }

  private async read(): Promise<void> {
    const { place, text, reading } = this.state;
    if (text !== reading.text) this.take(await call("phases/read", { ...place, text }));
  }

  type(text: string): void {
    if (Date.now() - this.lastTyped > BURST) this.remember();
    this.lastTyped = Date.now();
    this.update({ text });
    this.inBackground(() => this.read());
  }

  /** Shows the change at once, and has it written into the text. */
  edit(change: (definition: Definition) => Definition): void {
    this.update({ definition: change(this.state.definition) });
    this.inBackground(async () => {
      let text, reading;
      // After typing in the text meanwhile, the change is made again on top of that.
      do {
        text = this.state.text;
        await this.read();
        const { value, renames } = change(definitionOf(this.state.reading));
        reading = await call("phases/edit", { ...this.state.place, text, renames, value });
      } while (this.state.text !== text);
      if (reading.text === text) return;
      this.remember();
      this.lastTyped = 0;
      this.update({ text: reading.text });
      this.take(reading);
    });
  }

  /** Puts a phase somewhere, or with none leaves all to the automatic layout. */
  move(phase?: string, centre?: Point): void {
    this.remember();
    this.update({
      positions: phase && centre ? new Map(this.state.positions).set(phase, centre) : new Map(),
    });
  }

  /** Undoes from `past`, or redoes from `future`. */
  travel(from: "past" | "future"): void {
    this.inBackground(() => {
      const { text, positions } = this.state;
      const [moment, other] = [
        this.state[from].at(-1),
        from === "past" ? ("future" as const) : ("past" as const),
      ];
      if (moment)
        this.update({
          ...moment,
          [from]: this.state[from].slice(0, -1),
          [other]: [...this.state[other], { text, positions }],
        });
      this.lastTyped = 0;
      return this.read();
    });
  }

  /** Under another path it makes a new file. */
  save(wanted: string): Promise<void> {
    return this.enqueue(async () => {
      const { place, text, saved } = this.state;
      const opened = wanted === place.path ? saved?.version : undefined;
      const { path, version } = await call("phases/save", {
        ...place,
        path: wanted,
        text,
        version: opened ?? null,
      });
      this.update({ place: { ...place, path }, saved: { text, version } });
      this.take(await call("phases/read", { ...place, path, text }));
    });
  }

  /** Takes the file as it is on disk now. That can be undone. */
  reopen(): Promise<void> {
    return this.enqueue(async () => {
      const { text, version } = await call("phases/open", this.state.place);
      this.remember();
      this.update({ text, saved: { text, version } });
      await this.read();
    });
  }

  /** Returns the text once every edit is in it. */
  settled(): Promise<Place & { text: string }> {
    return this.enqueue(() => Promise.resolve({ ...this.state.place, text: this.state.text }));
  }
}
