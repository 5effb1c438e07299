// The settings that belong to no single phase.
import type { ReactNode } from "react";
import type { Setting } from "./dialects";
import { ChoiceField, NameField } from "./fields";
import { asText, freeName, set } from "./json";
import { type Edited, Settings } from "./Settings";

const KINDS = { passed: "A command has passed", changed: "A file has changed", field: "A comparison" };
const OPERATORS = ["eq", "neq", "gt", "gte", "lt", "lte", "exists", "not_exists", "in", "contains"];
const CONDITION_SETTINGS: Record<string, Setting[]> = {
  passed: [{ label: "Command", path: ["passed"], kind: "text" }],
  changed: [{ label: "Paths", path: ["changed"], kind: "list" }],
  field: [
    { label: "Field", path: ["field"], kind: "text" },
    { label: "Value, as JSON", path: ["value"], kind: "json" },
  ],
};

export function DefinitionPanel(edited: Edited): ReactNode {
  const { definition, draft } = edited;
  const { dialect, conditions } = definition;
  const interrupts = definition.keys(["interrupts"]);
  function addInterrupt() {
    const [{ files, handler }, glob] = [dialect.interrupt, "db/**/*.sql"];
    const added = set(
      set({}, files.path, files.kind === "list" ? [glob] : glob),
      handler.path,
      definition.start,
    );
    draft.edit((present) => present.set(["interrupts", freeName("interrupt", interrupts)], added));
  }
  const addCondition = () =>
    draft.edit((present) =>
      present.set(
        [dialect.conditions, freeName("condition", conditions)],
        Object.values(dialect.conditionKinds)[0],
      ),
    );
  return (
    <>
      <h2>Definition</h2>
      <p className="dim">Choose a phase in the graph to edit what it allows.</p>
      <Settings {...edited} within={[]} settings={dialect.top} />
      <h3>Conditions</h3>
      {conditions.map((name) => (
        <Condition key={name} {...edited} name={name} />
      ))}
      <button onClick={addCondition}>Add a condition</button>
      <h3>Interrupts</h3>
      {interrupts.map((name) => (
        <div key={name} className="entry" role="group" aria-label={`Interrupt ${name}`}>
          <NameField
            label="Interrupt"
            value={name}
            taken={interrupts}
            onChange={(to) => draft.edit((present) => present.renameKey(["interrupts"], name, to))}
          />
          <Settings {...edited} within={["interrupts", name]} settings={Object.values(dialect.interrupt)} />
          <button
            className="danger"
            onClick={() => draft.edit((present) => present.set(["interrupts", name], undefined))}
          >
            Delete the interrupt
          </button>
        </div>
      ))}
      <button onClick={addInterrupt}>Add an interrupt</button>
    </>
  );
}

function Condition({ name, ...edited }: Edited & { name: string }): ReactNode {
  const { definition, draft } = edited;
  const { conditionKinds: kinds, conditions } = definition.dialect;
  const within = [conditions, name];
  const kind = Object.keys(kinds).find((key) => definition.keys(within).includes(key)) ?? "field";
  return (
    <div className="entry" role="group" aria-label={`Condition ${name}`}>
      <NameField
        label="Condition"
        value={name}
        taken={definition.conditions}
        onChange={(to) => draft.edit((present) => present.renameCondition(name, to))}
      />
      <ChoiceField
        label="Holds when"
        value={kind}
        choices={Object.keys(kinds)}
        words={KINDS}
        onChange={(wanted) => draft.edit((present) => present.set(within, kinds[wanted]))}
      />
      <Settings {...edited} within={within} settings={CONDITION_SETTINGS[kind] ?? []} />
      {kind === "field" && (
        <ChoiceField
          label="Operator"
          value={asText(definition.get([...within, "op"]))}
          choices={OPERATORS}
          onChange={(op) => draft.edit((present) => present.set([...within, "op"], op))}
        />
      )}
      {/* Its uses stay and become problems, so that no transition loses its condition unseen. */}
      <button className="danger" onClick={() => draft.edit((present) => present.set(within, undefined))}>
        Delete the condition
      </button>
    </div>
  );
}
