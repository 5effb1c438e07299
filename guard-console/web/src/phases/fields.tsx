// The controls of the editor's panel. A text is handed over when its field is left, or with Enter.
import { type ChangeEvent, type KeyboardEvent, type ReactNode, useId, useState } from "react";
import { RETURN } from "../graph/PhaseGraph";
import type { Setting } from "./dialects";
import { asList, asText, type Json } from "./json";

interface TextProps {
  label: string;
  value: string;
  hint?: string;
  isLong?: boolean;
  isProse?: boolean;
  /** Returns why the text cannot be taken, if so. */
  check?: (text: string) => string | undefined;
  onChange: (text: string) => void;
}

export function TextField({ label, value, hint, isLong, isProse, check, onChange }: TextProps): ReactNode {
  const [typed, setTyped] = useState<string>();
  const id = useId();
  const fault = typed === undefined || typed === value ? undefined : check?.(typed);
  function commit() {
    if (fault) return;
    if (typed !== undefined && typed !== value) onChange(typed);
    setTyped(undefined);
  }
  const shown = typed ?? value;
  const props = {
    id,
    className: isProse ? undefined : "code",
    value: shown,
    placeholder: hint,
    spellCheck: !!isProse,
    "aria-invalid": !!fault,
    onChange: (event: ChangeEvent<HTMLInputElement | HTMLTextAreaElement>) => setTyped(event.target.value),
    onBlur: commit,
    onKeyDown: ({ key }: KeyboardEvent) =>
      key === "Escape" ? setTyped(undefined) : key === "Enter" && !isLong && commit(),
  };
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      {isLong ? (
        <textarea {...props} rows={isProse ? 3 : Math.min(8, shown.split("\n").length)} />
      ) : (
        <input {...props} />
      )}
      {fault && <small className="deny">{fault}</small>}
    </div>
  );
}

/** Has the field in use hand its text over. Returns a field whose text cannot be taken, if any. */
export function finishTyping(): HTMLElement | null {
  (document.activeElement as HTMLElement | null)?.blur();
  return document.querySelector('[aria-invalid="true"]');
}

/** Edits a key, which must not be empty or that of another entry. */
export function NameField({
  taken = [],
  onChange,
  ...rest
}: {
  label: string;
  value: string;
  taken?: string[];
  onChange: (name: string) => void;
}): ReactNode {
  const check = (name: string) =>
    !name.trim() ? "It needs a name." : taken.includes(name.trim()) ? "That name is taken." : undefined;
  return (
    <TextField
      {...rest}
      check={check}
      onChange={(name) => name.trim() !== rest.value && onChange(name.trim())}
    />
  );
}

const WORDS = { [RETURN]: "Back from the interrupt" };

interface ChoiceProps {
  label: string;
  value: string;
  choices: string[];
  /** The words for some of the choices. */
  words?: Record<string, string>;
  onChange: (choice: string) => void;
}

export function ChoiceField({ label, value, choices, words = WORDS, onChange }: ChoiceProps): ReactNode {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      <select id={id} value={value} onChange={(event) => onChange(event.target.value)}>
        {[...new Set([...choices, value])].map((choice) => (
          <option key={choice} value={choice}>
            {Object.hasOwn(words, choice) ? words[choice] : choice || "None"}
          </option>
        ))}
      </select>
    </div>
  );
}

export function Flag({
  label,
  isSet,
  onChange,
}: {
  label: string;
  isSet: boolean;
  onChange: (isSet: boolean) => void;
}): ReactNode {
  return (
    <label className="flag">
      <input type="checkbox" checked={isSet} onChange={(event) => onChange(event.target.checked)} /> {label}
    </label>
  );
}

function faultInJson(text: string): string | undefined {
  try {
    JSON.parse(text || "0");
  } catch {
    return 'This is not JSON. Text goes in "quotes".';
  }
}

interface SettingProps {
  setting: Omit<Setting, "path">;
  value: Json | undefined;
  phases?: string[];
  /** No value removes the setting. */
  onChange: (value: Json | undefined) => void;
}

export function SettingField({
  setting: { label, kind, hint, yes },
  value,
  phases = [],
  onChange,
}: SettingProps): ReactNode {
  const lines = (text: string) => text.split("\n").flatMap((line) => line.trim() || []);
  const list = { label, hint, isLong: true, value: asList(value).map(asText).join("\n") };
  const isGiven = value !== undefined && value !== null;
  switch (kind) {
    case "text":
    case "prose":
      return (
        <TextField
          label={label}
          hint={hint}
          isLong={kind === "prose"}
          isProse={kind === "prose"}
          value={asText(value)}
          onChange={(text) => onChange(text || undefined)}
        />
      );
    case "list":
      return (
        <TextField {...list} onChange={(text) => onChange(lines(text).length ? lines(text) : undefined)} />
      );
    case "only":
      return (
        <div className="only">
          <Flag label={label} isSet={isGiven} onChange={(isSet) => onChange(isSet ? [] : undefined)} />
          {isGiven && (
            <TextField
              {...list}
              label={`${label}, one on each line`}
              hint={`None. For example: ${hint}`}
              onChange={(text) => onChange(lines(text))}
            />
          )}
        </div>
      );
    case "number": {
      const check = (text: string) => (/^\d{0,9}$/.test(text) ? undefined : "Give a whole number.");
      return (
        <TextField
          label={label}
          hint="No limit"
          value={typeof value === "number" ? String(value) : ""}
          check={check}
          onChange={(text) => onChange(text ? Number(text) : undefined)}
        />
      );
    }
    case "flag":
      return (
        <Flag label={label} isSet={value === yes} onChange={(isSet) => onChange(isSet ? yes : undefined)} />
      );
    case "phase":
    case "target":
      return (
        <ChoiceField
          label={label}
          value={asText(value)}
          choices={["", ...phases, ...(kind === "target" ? [RETURN] : [])]}
          onChange={(phase) => onChange(phase || undefined)}
        />
      );
    case "json":
      return (
        <TextField
          label={label}
          hint={hint}
          value={value === undefined ? "" : JSON.stringify(value)}
          check={faultInJson}
          onChange={(text) => onChange(text ? (JSON.parse(text) as Json) : undefined)}
        />
      );
  }
}
