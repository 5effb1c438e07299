import { type ReactNode, useState } from "react";
import { call, useCall } from "../api";
import { Failure, When } from "../ui/notices";
import { type ProjectChoice, WithProject } from "../ui/pickers";
import { useAction } from "../ui/useAction";
import { Draft } from "./Draft";
import { Editor } from "./Editor";
import { finishTyping } from "./fields";

const BLANK = 'version = 1\nstart = "work"\n\n[phases.work]\nfinal = true\n';
const ABOUT: Record<string, string> = {
  bugfix: "Reproduce, fix, test, review.",
  feature: "You approve the plan first.",
  tdd: "Red, green, refactor.",
  research: "Read, and change nothing.",
};

/** The open file outlives a visit to another screen. */
const session: { draft?: Draft } = {};
addEventListener("beforeunload", (event) => {
  if (finishTyping() || session.draft?.isUnsaved) event.preventDefault();
});
const keep = (draft?: Draft) => (session.draft = draft);

export function PhasesScreen(choice: ProjectChoice): ReactNode {
  const [draft, setDraft] = useState(session.draft);
  if (draft) return <Editor draft={draft} onClose={() => setDraft(keep())} />;
  return (
    <WithProject {...choice}>
      {(project, picker) => (
        <Start project={project} picker={picker} onOpen={(opened) => setDraft(keep(opened))} />
      )}
    </WithProject>
  );
}

function Start({
  project,
  picker,
  onOpen,
}: {
  project: string | null;
  picker: ReactNode;
  onOpen: (draft: Draft) => void;
}): ReactNode {
  const [typed, setTyped] = useState("");
  const { run, isBusy, error } = useAction();
  async function begin(path: string, text: string, version?: string) {
    onOpen(new Draft({ project, path }, await call("phases/read", { project, path, text }), version));
  }
  const open = (wanted: string) =>
    run(async () => {
      const { path, text, version } = await call("phases/open", { project, path: wanted });
      await begin(path, text, version);
    });
  return (
    <div className="welcome stack">
      <div>
        <h2>Design the phases of an agent's work</h2>
        <p className="dim">
          Each phase says what the agent may change and run, and the kernel holds it to that.
        </p>
      </div>
      <div className="row">{picker}</div>
      <When loaded={useCall("phases/list", project)} what="the templates">
        {({ templates, files }) => (
          <fieldset className="stack" disabled={isBusy}>
            <h3>Start anew</h3>
            <div className="tiles">
              {[["Blank", BLANK] as const, ...templates].map(([name, text]) => (
                <button key={name} onClick={() => run(() => begin("phases.toml", text))}>
                  <b>{name}</b> <span className="dim">{ABOUT[name] ?? "One phase to start from."}</span>
                </button>
              ))}
            </div>
            <h3>Open a TOML or JSON file</h3>
            {files.map((file) => (
              <button key={file} className="link" onClick={() => open(file)}>
                <code>{file}</code>
              </button>
            ))}
            <form className="row" onSubmit={(event) => (event.preventDefault(), open(typed))}>
              <input
                className="grow code"
                required
                aria-label="File to open"
                placeholder="phases.toml"
                value={typed}
                onChange={(event) => setTyped(event.target.value)}
              />
              <button>Open</button>
            </form>
          </fieldset>
        )}
      </When>
      <Failure error={error} />
    </div>
  );
}
