import { type ReactNode, useState } from "react";
import { useCall } from "../api";
import type { Pack, Rule } from "../calls";
import { Facts } from "../ui/Facts";
import { Prose, When } from "../ui/notices";

function matching(packs: Pack[], query: string): Pack[] {
  const words = query.toLowerCase().split(/\s+/);
  const matches = ({ id, reason, when, matches }: Rule) => {
    const text = [id, reason, ...when, ...matches].join("\n").toLowerCase();
    return words.every((word) => text.includes(word));
  };
  return packs
    .map((pack) => ({ ...pack, rules: pack.rules.filter(matches) }))
    .filter(({ rules }) => rules.length > 0);
}

function RuleEntry({ rule }: { rule: Rule }): ReactNode {
  const lines = (texts: string[]) => texts.length > 0 && <pre>{texts.join("\n")}</pre>;
  return (
    <details>
      <summary>
        <span className={`tag ${rule.action ?? ""}`}>{rule.action ?? "off"}</span>
        <code>{rule.id}</code>
        <span className="dim cut">{rule.reason}</span>
      </summary>
      <Facts
        facts={[
          ["Why", <Prose text={rule.reason} />],
          ["When", lines(rule.when)],
          ["Unless", lines(rule.unless)],
          ["Only if", rule.only_if],
          [
            "Otherwise",
            Object.entries(rule.action_if)
              .map(([loss, verdict]) => `${verdict} if ${loss}`)
              .join(", "),
          ],
          ["Instead", rule.instead && <Prose text={rule.instead} />],
          ["Examples", lines(rule.matches)],
          ["From", rule.source],
        ]}
      />
    </details>
  );
}

export function Packs({ project }: { project: string | null }): ReactNode {
  const [query, setQuery] = useState("");
  return (
    <section className="panel" aria-label="Packs">
      <header>
        <h2>Packs</h2>
        <input
          className="end search"
          type="search"
          aria-label="Search the rules"
          placeholder="Search the rules"
          value={query}
          onChange={(event) => setQuery(event.target.value)}
        />
      </header>
      <When loaded={useCall("rules", project)} what="the rules">
        {({ packs, warnings }) => {
          const shown = matching(packs, query);
          return (
            <div className="scroll pad stack packs">
              {warnings.map((warning) => (
                <p key={warning} className="banner ask">
                  <Prose text={warning} />
                </p>
              ))}
              {shown.length === 0 && (
                <p className="dim">
                  No rule has these words. A command that no rule names gets the default verdict.
                </p>
              )}
              {shown.map(({ id, description, rules }, index) => (
                <section key={index}>
                  <h3>
                    {id} <span className="dim">{description}</span>
                  </h3>
                  {rules.map((rule, index) => (
                    <RuleEntry key={rule.id + index} rule={rule} />
                  ))}
                </section>
              ))}
            </div>
          );
        }}
      </When>
    </section>
  );
}
