import { Fragment, type ReactNode } from "react";
import type { Decision } from "../calls";
import { Prose } from "./notices";
import { sentence } from "./words";

/** Labelled values, of which the empty ones are left out. */
export function Facts({ facts }: { facts: [label: string, value: ReactNode][] }): ReactNode {
  return (
    <dl className="facts">
      {facts
        .filter(([, value]) => !!value)
        .map(([label, value]) => (
          <Fragment key={label}>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </Fragment>
        ))}
    </dl>
  );
}

export function Verdict({ decision, children }: { decision: Decision; children?: ReactNode }): ReactNode {
  const { verdict, rule, source, reason, loss, instead } = decision;
  const objects = verdict !== "allow";
  return (
    <div className="verdict" role="status">
      <p className="row">
        <span className={`tag ${verdict}`}>{verdict}</span>
        {rule && objects ? <code>{rule}</code> : "Nothing objects to it."}
        {children}
      </p>
      {objects && (
        <Facts
          facts={[
            ["Why", reason && <Prose text={sentence(reason)} />],
            ["Would lose", loss],
            ["Instead", instead && <Prose text={instead} />],
            ["From", source],
          ]}
        />
      )}
    </div>
  );
}

/** Large numbers with their nouns. A tone shows only while the number is not zero. */
export function Figures({
  figures,
}: {
  figures: [noun: string, number: number, tone?: string][];
}): ReactNode {
  return (
    <ul className="figures" aria-label="Summary">
      {figures.map(([noun, number, tone]) => (
        <li key={noun}>
          <b className={number ? tone : undefined}>{number.toLocaleString()}</b> {noun}
          {number === 1 ? "" : "s"}
        </li>
      ))}
    </ul>
  );
}
