import type { ReactNode } from "react";
import type { Selection } from "./Editor";
import { Flag, NameField } from "./fields";
import { type Edited, Settings } from "./Settings";
import { TransitionForm } from "./TransitionForm";

interface Props extends Edited {
  phase: string;
  event?: string;
  select: (selection: Selection) => void;
  connect: (from: string, to: string) => void;
}

export function PhasePanel({ phase, event, select, connect, ...edited }: Props): ReactNode {
  const { definition, draft } = edited;
  const { dialect, phases } = definition;
  const within = definition.phasePath(phase);
  function rename(name: string) {
    draft.edit((present) => present.renamePhase(phase, name));
    select({ phase: name });
  }
  return (
    <>
      <div className="row">
        <h2>Phase</h2>
        <button className="link end" onClick={() => select({})}>
          Whole definition
        </button>
        <button className="danger" onClick={() => draft.edit((present) => present.removePhase(phase))}>
          Delete
        </button>
      </div>
      <NameField label="Name of the phase" value={phase} taken={phases} onChange={rename} />
      <div className="row">
        <Flag
          label="The work starts here"
          isSet={definition.start === phase}
          onChange={() => draft.edit((present) => present.set([dialect.start], phase))}
        />
        <Settings {...edited} within={within} settings={[dialect.final]} />
      </div>
      <h3>Transitions</h3>
      {definition.transitions(phase).map((transition) => (
        <TransitionForm
          key={`${transition.event} ${transition.choice}`}
          {...edited}
          transition={transition}
          isOpen={transition.event === event}
          open={(name) => select({ phase, event: name })}
        />
      ))}
      <button onClick={() => connect(phase, phases.find((other) => other !== phase) ?? phase)}>
        Add a transition
      </button>
      {dialect.groups.map(([title, settings], index) => (
        <section key={index} className={title === "Limits" ? "pairs" : "stack"}>
          {title && <h3>{title}</h3>}
          <Settings {...edited} within={within} settings={settings} />
        </section>
      ))}
    </>
  );
}
