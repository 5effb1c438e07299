import type { ReactNode } from "react";

interface Props {
  label: string;
  names: string[];
  value: string;
  onChange: (name: string) => void;
}

export function Tabs({ label, names, value, onChange }: Props): ReactNode {
  return (
    <div className="tabs" role="group" aria-label={label}>
      {names.map((name) => (
        <button key={name} type="button" aria-pressed={name === value} onClick={() => onChange(name)}>
          {name}
        </button>
      ))}
    </div>
  );
}
