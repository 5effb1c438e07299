import { type ReactNode, useState } from "react";
import { LogScreen } from "./log/LogScreen";
import { NotifyButton, useAlerts } from "./now/alerts";
import { NowScreen } from "./now/NowScreen";
import { useNow } from "./now/useNow";
import { PhasesScreen } from "./phases/PhasesScreen";
import { ReviewScreen } from "./review/ReviewScreen";
import { link, useRoute } from "./route";
import { RulesScreen } from "./rules/RulesScreen";
import { RunsScreen } from "./runs/RunsScreen";
import { Brand } from "./ui/Brand";
import { Empty } from "./ui/notices";

const SCREENS = ["Now", "Review", "Log", "Phases", "Runs", "Rules"];
const NEW_LINK = (
  <>
    Each link opens the console once. Press Enter in the terminal where <code>guard-ebpf console</code> runs,
    and open the new link that it prints.
  </>
);

export function App(): ReactNode {
  const { screen, subject } = useRoute();
  const { now, connection } = useNow();
  const [project, setProject] = useState<string>();
  const questions = now?.questions;
  useAlerts(questions);

  if (connection === "refused" && !now) return <Empty title="This page has no valid link">{NEW_LINK}</Empty>;
  const ofSession = ["review", "log", "runs"].includes(screen) ? subject : "";
  const content: Record<string, ReactNode> = {
    review: <ReviewScreen wanted={subject} />,
    log: <LogScreen wanted={subject} />,
    phases: <PhasesScreen project={project} setProject={setProject} />,
    runs: <RunsScreen wanted={subject} />,
    rules: <RulesScreen project={project} setProject={setProject} />,
  };
  return (
    <>
      <header className="top">
        <Brand />
        <nav aria-label="Screens">
          {SCREENS.map((title) => {
            const name = title.toLowerCase();
            const href = link(name, ["review", "log"].includes(name) ? ofSession : "");
            return (
              <a key={name} href={href} aria-current={name === screen ? "page" : undefined}>
                {title}
                {name === "now" && !!questions?.length && <span className="count">{questions.length}</span>}
              </a>
            );
          })}
        </nav>
        <NotifyButton />
      </header>
      {connection === "lost" && (
        <p className="banner deny" role="alert">
          The console does not answer, and this page keeps trying. If it has ended, run{" "}
          <code>guard-ebpf console</code> again and open its new link. Sessions stay guarded meanwhile.
        </p>
      )}
      {connection === "refused" && (
        <p className="banner deny" role="alert">
          The console has started anew. {NEW_LINK} What you have typed here stays.
        </p>
      )}
      <main>{Object.hasOwn(content, screen) ? content[screen] : <NowScreen now={now} />}</main>
    </>
  );
}
