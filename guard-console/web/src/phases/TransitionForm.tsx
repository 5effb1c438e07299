import type { ReactNode } from "react";
import { RETURN } from "../graph/PhaseGraph";
import type { Transition } from "./Definition";
import type { Branch, Way } from "./dialects";
import { ChoiceField, Flag, NameField, SettingField, TextField } from "./fields";
import { freeName } from "./json";
import type { Edited } from "./Settings";

const KINDS = { plain: "Directly", invoke: "After another definition", fork: "After branches" };

interface Props extends Edited {
  transition: Transition;
  isOpen: boolean;
  open: (event: string | undefined) => void;
}

export function TransitionForm({ definition, draft, transition, isOpen, open }: Props): ReactNode {
  const { from, event, choice, kind, to, when, approval } = transition;
  const { phases } = definition;
  // It applies to the transition as the text has it by then.
  const change = (part: Partial<Way>) =>
    draft.edit((present) => {
      const now = present.transitions(from).find((one) => one.event === event && one.choice === choice);
      return now ? present.changeTransition({ ...now, ...part }) : present;
    });
  function rename(name: string) {
    draft.edit((present) => present.renameEvent(transition, name));
    open(name);
  }
  const conditions = new Set([...definition.dialect.builtInConditions, ...definition.conditions, ...when]);
  return (
    <div className="entry" role="group" aria-label={`Transition ${event}`}>
      <button className="link" aria-expanded={isOpen} onClick={() => open(isOpen ? undefined : event)}>
        {isOpen ? "▾" : "▸"} <code>{event}</code> leads to <code>{to}</code>
      </button>
      {isOpen && (
        <>
          <div className="pairs">
            <NameField label="Event" value={event} onChange={rename} />
            <ChoiceField
              label="Leads to"
              value={to}
              choices={[...phases, RETURN]}
              onChange={(to) => change({ to })}
            />
          </div>
          <ChoiceField
            label="Gets there"
            value={kind}
            choices={Object.keys(KINDS)}
            words={KINDS}
            onChange={(kind) => change({ kind: kind as Way["kind"] })}
          />
          {kind === "invoke" && (
            <>
              <TextField
                label="Template or file"
                hint="tdd"
                value={transition.invoke}
                onChange={(invoke) => change({ invoke })}
              />
              <SettingField
                setting={{ label: "Input, as JSON", kind: "json" }}
                value={transition.input}
                onChange={(input) => change({ input })}
              />
            </>
          )}
          {kind === "fork" && <Fork way={transition} phases={phases} change={change} />}
          {kind !== "plain" && (
            <ChoiceField
              label="After a failure"
              value={transition.onFail}
              choices={["", ...phases, RETURN]}
              onChange={(onFail) => change({ onFail })}
            />
          )}
          <div className="row" role="group" aria-label="Conditions">
            <small className="dim">Only if</small>
            {[...conditions].map((name) => (
              <Flag
                key={name}
                label={name}
                isSet={when.includes(name)}
                onChange={(isSet) =>
                  change({ when: isSet ? [...when, name] : when.filter((other) => other !== name) })
                }
              />
            ))}
          </div>
          <Flag
            label="A person must approve"
            isSet={approval !== null}
            onChange={(isSet) => change({ approval: isSet ? "" : null })}
          />
          {approval !== null && (
            <TextField
              label="Question"
              isProse
              hint="Go on?"
              value={approval}
              onChange={(approval) => change({ approval })}
            />
          )}
          <div className="row">
            <button
              title="The event takes the first choice whose conditions hold"
              onClick={() => draft.edit((present) => present.addTransition(from, event, to))}
            >
              Add a choice
            </button>
            {choice > 0 && (
              <button onClick={() => draft.edit((present) => present.raiseChoice(transition))}>
                Try this choice earlier
              </button>
            )}
          </div>
          <button
            className="danger"
            onClick={() => draft.edit((present) => present.removeTransition(transition))}
          >
            Delete the transition
          </button>
        </>
      )}
    </div>
  );
}

function Fork({
  way: { branches, join },
  phases,
  change,
}: {
  way: Way;
  phases: string[];
  change: (part: Partial<Way>) => void;
}): ReactNode {
  const names = branches.map(({ name }) => name);
  const added = { name: freeName("branch", names), start: phases[0] ?? "", end: phases.at(-1) ?? "" };
  return (
    <>
      {branches.map((branch, index) => {
        const set = (part: Partial<Branch>) =>
          change({ branches: branches.with(index, { ...branch, ...part }) });
        return (
          <div key={branch.name} className="entry pairs" role="group" aria-label={`Branch ${branch.name}`}>
            <NameField label="Branch" value={branch.name} taken={names} onChange={(name) => set({ name })} />
            <button
              className="link danger"
              onClick={() => change({ branches: branches.toSpliced(index, 1) })}
            >
              Remove
            </button>
            <ChoiceField
              label="Starts in"
              value={branch.start}
              choices={phases}
              onChange={(start) => set({ start })}
            />
            <ChoiceField
              label="Ends at"
              value={branch.end}
              choices={phases}
              onChange={(end) => set({ end })}
            />
          </div>
        );
      })}
      <button onClick={() => change({ branches: [...branches, added] })}>Add a branch</button>
      <ChoiceField
        label="Must succeed"
        value={join || "all"}
        choices={["all", "any"]}
        onChange={(join) => change({ join })}
      />
    </>
  );
}
