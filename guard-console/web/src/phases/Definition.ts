// A definition of phases in either format. Each edit returns another definition.
import { type Dialect, readWay, type Way, writeWay } from "./dialects";
import { asList, asTable, asText, get, isTable, type Json, type Rename, renamed, set } from "./json";

export interface Transition extends Way {
  from: string;
  event: string;
  /** Its place among the choices of its event. */
  choice: number;
}

export class Definition {
  /** The keys that lead to the definition in its file. */
  private readonly root: string[];

  constructor(
    readonly dialect: Dialect,
    readonly value: Json,
    readonly renames: Rename[] = [],
  ) {
    this.root = isTable(get(value, ["definition"])) ? ["definition"] : [];
  }

  get(path: string[]): Json | undefined {
    return get(this.value, [...this.root, ...path]);
  }

  /** A phase or an interrupt stays when its last setting goes. */
  set(path: string[], wanted: Json | undefined): Definition {
    const kept = this.root.length + (path[0] === this.dialect.phases || path.length > 2 ? 2 : 0);
    return new Definition(this.dialect, set(this.value, [...this.root, ...path], wanted, kept), this.renames);
  }

  keys(path: string[]): string[] {
    return Object.keys(asTable(this.get(path)));
  }

  renameKey(within: string[], from: string, to: string): Definition {
    const rename = { within: [...this.root, ...within], from, to };
    return new Definition(this.dialect, renamed(this.value, rename), [...this.renames, rename]);
  }

  get start(): string {
    return asText(this.get([this.dialect.start]));
  }

  get phases(): string[] {
    return this.keys([this.dialect.phases]);
  }

  get conditions(): string[] {
    return this.keys([this.dialect.conditions]);
  }

  phasePath(phase: string, ...rest: string[]): string[] {
    return [this.dialect.phases, phase, ...rest];
  }

  isFinal(phase: string): boolean {
    return this.get(this.phasePath(phase, ...this.dialect.final.path)) === this.dialect.final.yes;
  }

  transitions(from: string): Transition[] {
    return Object.entries(asTable(this.get(this.phasePath(from, "on")))).flatMap(([event, choices]) =>
      asList(choices).map((written, choice) => ({ ...readWay(this.dialect, written), from, event, choice })),
    );
  }

  /** Rewrites the choices of an event. One that was written as a list stays one. */
  private withChoices(from: string, event: string, change: (choices: Json[]) => Json[]): Definition {
    const path = this.phasePath(from, "on", event);
    const choices = change(asList(this.get(path)));
    const isList = choices.length > 1 || (choices.length === 1 && Array.isArray(this.get(path)));
    return this.set(path, isList ? choices : choices[0]);
  }

  addTransition(from: string, event: string, to: string): Definition {
    // Beside tables it is one too, so that they can stay as they are written.
    const table = set({}, this.dialect.wayPaths("plain").to, to);
    return this.withChoices(from, event, (choices) => [...choices, choices.some(isTable) ? table : to]);
  }

  changeTransition(wanted: Transition): Definition {
    const write = (written: Json, choice: number) =>
      choice === wanted.choice ? writeWay(this.dialect, written, wanted) : written;
    return this.withChoices(wanted.from, wanted.event, (choices) => choices.map(write));
  }

  removeTransition({ from, event, choice }: Transition): Definition {
    return this.withChoices(from, event, (choices) => choices.toSpliced(choice, 1));
  }

  /** Has a choice tried before the one above it. */
  raiseChoice({ from, event, choice }: Transition): Definition {
    return this.withChoices(from, event, (choices) =>
      choices.toSpliced(choice - 1, 2, ...choices.slice(choice - 1, choice + 1).reverse()),
    );
  }

  /** If the phase has that event already, this becomes its last choice. */
  renameEvent(transition: Transition, name: string): Definition {
    const { from, event, choice } = transition;
    const path = this.phasePath(from, "on");
    const choices = asList(this.get([...path, event]));
    if (choices.length === 1 && !this.keys(path).includes(name)) return this.renameKey(path, event, name);
    return this.removeTransition(transition).withChoices(from, name, (others) => [
      ...others,
      choices[choice] ?? "",
    ]);
  }

  /** Passes each transition through `change`, which removes it by returning nothing. */
  private mapTransitions(change: (transition: Transition) => Transition | undefined): Definition {
    // From the last choice back, so that a removal moves none that is yet to come.
    const all = this.phases.flatMap((phase) => this.transitions(phase)).reverse();
    return all.reduce<Definition>((definition, transition) => {
      const wanted = change(transition);
      if (!wanted) return definition.removeTransition(transition);
      return JSON.stringify(wanted) === JSON.stringify(transition)
        ? definition
        : definition.changeTransition(wanted);
    }, this);
  }

  /** Makes all that leads to a phase lead to another name, or with none removes it. */
  private redirect(from: string, to: string | undefined): Definition {
    const swap = (name: string) => (name === from ? (to ?? "") : name);
    let definition = this.mapTransitions((one) => {
      const branches = one.branches.map((branch) => ({
        ...branch,
        start: swap(branch.start),
        end: swap(branch.end),
      }));
      return to === undefined && one.to === from
        ? undefined
        : { ...one, to: swap(one.to), onFail: swap(one.onFail), branches };
    });
    for (const path of this.phases.map((phase) => this.phasePath(phase, "safe_next"))) {
      if (this.get(path) === from) definition = definition.set(path, to);
    }
    for (const name of this.keys(["interrupts"])) {
      const path = ["interrupts", name, ...this.dialect.interrupt.handler.path];
      if (this.get(path) === from) definition = definition.set(to ? path : ["interrupts", name], to);
    }
    return this.start === from
      ? definition.set([this.dialect.start], to ?? this.phases[0] ?? "")
      : definition;
  }

  addPhase(name: string): Definition {
    const added = this.set(this.phasePath(name), {});
    return this.phases.length ? added : added.set([this.dialect.start], name);
  }

  renamePhase(from: string, to: string): Definition {
    return this.renameKey([this.dialect.phases], from, to).redirect(from, to);
  }

  removePhase(name: string): Definition {
    return this.set(this.phasePath(name), undefined).redirect(name, undefined);
  }

  /** Gives a condition another name wherever it is used. */
  renameCondition(from: string, to: string): Definition {
    return this.renameKey([this.dialect.conditions], from, to).mapTransitions((one) => ({
      ...one,
      when: one.when.map((name) => (name === from ? to : name)),
    }));
  }
}
