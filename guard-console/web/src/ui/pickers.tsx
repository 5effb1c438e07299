// Chooses the session or the project that a screen is about.
import { Fragment, type ReactNode, useEffect } from "react";
import { useCall } from "../api";
import type { Session } from "../calls";
import { link } from "../route";
import { Empty, When } from "./notices";
import { useRefresh } from "./useLoaded";
import { duration, moment } from "./words";

interface SessionProps {
  screen: string;
  /** Without an id, the latest is shown. */
  wanted: string;
  needsPhases?: boolean;
  children: (session: Session) => ReactNode;
}

export function WithSession({ screen, wanted, needsPhases, children }: SessionProps): ReactNode {
  const loaded = useCall("sessions", null);
  const sessions = loaded.value?.sessions.filter((session) => session.has_phases || !needsPhases) ?? [];
  const session = wanted ? sessions.find(({ id }) => id === wanted) : sessions[0];
  useRefresh(loaded, !session?.has_ended);
  // A session that starts later must not take the place of the one that is being looked at.
  const latest = wanted ? undefined : session?.id;
  useEffect(() => void (latest && location.replace(link(screen, latest))), [screen, latest]);
  const name = ({ started, project, title }: Session) =>
    `${moment(started)} · ${project?.split("/").at(-1)} · ${title.slice(0, 60)}`;
  return (
    <When loaded={loaded} what="the sessions">
      {() => (
        <>
          {sessions.length > 0 && (
            <div className="row">
              <select
                className="picker"
                aria-label="Session"
                value={session?.id ?? ""}
                onChange={(event) => location.assign(link(screen, event.target.value))}
              >
                {!session && <option value="">Choose a session</option>}
                {sessions.map((one) => (
                  <option key={one.id} value={one.id}>
                    {name(one)}
                  </option>
                ))}
              </select>
              {session && (
                <span className="dim">
                  {session.id} in {session.project},{" "}
                  {duration(Date.parse(session.last) - Date.parse(session.started))}
                </span>
              )}
              {session && !session.has_ended && <span className="tag allow">running</span>}
            </div>
          )}
          {session ? (
            <Fragment key={session.id}>{children(session)}</Fragment>
          ) : (
            <Empty
              title={
                wanted
                  ? "The log has no such session"
                  : needsPhases
                    ? "No session has had phases yet"
                    : "No session has been recorded yet"
              }
            >
              Start one in your project with{" "}
              <code>guard-ebpf run {needsPhases && "--phases bugfix "}-- claude</code>, with <code>sudo</code>{" "}
              unless the service runs.
            </Empty>
          )}
        </>
      )}
    </When>
  );
}

export interface ProjectChoice {
  /** It is empty for no project, and missing until the person has chosen. */
  project: string | undefined;
  setProject: (project: string) => void;
}

type ProjectProps = ProjectChoice & { children: (project: string | null, picker: ReactNode) => ReactNode };

export function WithProject({ project, setProject, children }: ProjectProps): ReactNode {
  return (
    <When loaded={useCall("sessions", null)} what="the projects">
      {({ projects }) => {
        const chosen = project ?? projects[0] ?? "";
        const picker = (
          <select
            className="picker"
            aria-label="Project"
            value={chosen}
            onChange={(event) => setProject(event.target.value)}
          >
            {projects.map((path) => (
              <option key={path}>{path}</option>
            ))}
            <option value="">No project</option>
          </select>
        );
        return children(chosen || null, picker);
      }}
    </When>
  );
}
