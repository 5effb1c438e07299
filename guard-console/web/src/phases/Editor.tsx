// The graph, the panel of the chosen phase and the text, each following the others.
import { type ReactNode, useEffect, useState, useSyncExternalStore } from "react";
import { phaseAt, PhaseGraph, RETURN } from "../graph/PhaseGraph";
import { Failure } from "../ui/notices";
import { DefinitionPanel } from "./DefinitionPanel";
import type { Draft } from "./Draft";
import { drawArrows, drawPhases } from "./drawing";
import { FileBar } from "./FileBar";
import { freeName } from "./json";
import { PhasePanel } from "./PhasePanel";
import { Problems } from "./Problems";
import { TextPane } from "./TextPane";
import { TryInPhase } from "./TryInPhase";

export interface Selection {
  phase?: string;
  /** This event of the phase is chosen too. */
  event?: string;
}

export function Editor({ draft, onClose }: { draft: Draft; onClose: () => void }): ReactNode {
  const state = useSyncExternalStore(draft.subscribe, draft.snapshot);
  const { definition, reading, positions, isUnreadable } = state;
  const [wanted, select] = useState<Selection>({});
  const selection = wanted.phase !== undefined && definition.phases.includes(wanted.phase) ? wanted : {};
  const { phase, event } = selection;

  function addPhase() {
    const name = freeName("phase", definition.phases);
    draft.edit((present) => present.addPhase(name));
    select({ phase: name });
  }
  function connect(from: string, to: string) {
    const name = freeName(
      to === RETURN ? "RESUME" : to.toUpperCase(),
      definition.keys(definition.phasePath(from, "on")),
    );
    draft.edit((present) => present.addTransition(from, name, to));
    select({ phase: from, event: name });
  }
  function remove({ phase, event }: Selection) {
    if (phase === undefined) return;
    draft.edit((present) =>
      event ? present.set(present.phasePath(phase, "on", event), undefined) : present.removePhase(phase),
    );
    select(event ? { phase } : {});
  }
  function press(pressed: KeyboardEvent) {
    const [key, target] = [pressed.key.toLowerCase(), pressed.target as HTMLElement];
    // A field of the panel has an undo of its own until it is left.
    if (
      (pressed.ctrlKey || pressed.metaKey) &&
      ["z", "y"].includes(key) &&
      !target.matches(".field :is(input, textarea), form input")
    ) {
      pressed.preventDefault();
      draft.travel(key === "z" && !pressed.shiftKey ? "past" : "future");
    }
    const isOnGraph = target.closest(".graph") && !target.matches("button:not(.chosen)");
    if (["delete", "backspace"].includes(key) && isOnGraph && !isUnreadable) {
      const focused = phaseAt(target) ?? phase;
      remove(focused === phase ? selection : { phase: focused });
    }
  }
  // On the window, since a deleted phase takes the focus with it.
  useEffect(() => {
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  });
  const move = draft.move.bind(draft);
  return (
    <div className="editor">
      <FileBar draft={draft} state={state} onClose={onClose} />
      <Failure error={state.error} />
      <div className="workbench">
        <section className="panel" aria-label="Graph">
          <header className="wrap">
            <button disabled={isUnreadable} onClick={addPhase}>
              Add a phase
            </button>
            <button disabled={positions.size === 0} onClick={() => draft.move()}>
              Arrange
            </button>
            <span className="dim hint">
              {isUnreadable
                ? "The graph waits until the text can be read."
                : "Drag from a dot to another phase to add a transition."}
            </span>
          </header>
          <PhaseGraph
            phases={drawPhases(definition, reading.problems)}
            arrows={drawArrows(definition, selection, select)}
            chosen={event ? undefined : phase}
            choose={(name) => select({ phase: name })}
            editing={isUnreadable ? undefined : { positions, move, connect }}
          />
          <Problems reading={reading} choose={(name) => select({ phase: name })} />
        </section>
        <section className="panel" aria-label="Settings">
          {/* All phases share one form, so that a rename keeps the focus. */}
          <fieldset className="scroll form" disabled={isUnreadable}>
            {phase === undefined ? (
              <DefinitionPanel definition={definition} draft={draft} />
            ) : (
              <PhasePanel
                definition={definition}
                draft={draft}
                phase={phase}
                event={event}
                select={select}
                connect={connect}
              />
            )}
          </fieldset>
        </section>
        <div className="stack">
          <TextPane
            text={state.text}
            format={reading.format}
            problems={reading.problems}
            onChange={(text) => draft.type(text)}
          />
          <TryInPhase draft={draft} text={state.text} phase={phase ?? definition.start} />
        </div>
      </div>
    </div>
  );
}
