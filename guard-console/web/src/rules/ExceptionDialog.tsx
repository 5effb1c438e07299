import { type ReactNode, useState } from "react";
import { call, useCall } from "../api";
import type { Tried } from "../calls";
import { Dialog } from "../ui/Dialog";
import { Diff } from "../ui/Diff";
import { Failure, When } from "../ui/notices";
import { Tabs } from "../ui/Tabs";
import { useAction } from "../ui/useAction";

interface Props {
  tried: Tried;
  onSaved: (note: string) => void;
  onClose: () => void;
}

export function ExceptionDialog({ tried, onSaved, onClose }: Props): ReactNode {
  const scopes = [...(tried.project ? ["This project"] : []), "All projects"];
  const [scope, setScope] = useState(scopes[0] ?? "");
  const wanted = { ...tried, is_for_all_projects: scope === "All projects" };
  const loaded = useCall("exception/propose", wanted);
  const { run, isBusy, error } = useAction();
  async function save() {
    if (!loaded.value) return;
    const trouble = await call("exception/save", { ...wanted, digest: loaded.value.digest });
    onSaved(
      `Saved in ${loaded.value.path}.${trouble ? ` Running sessions keep their earlier policy: ${trouble}` : ""}`,
    );
  }
  return (
    <Dialog title="Make an exception" onClose={onClose}>
      <p>
        It lifts only the rule that objects, and only for these very words. You can widen it with a * in the
        file later.
      </p>
      <Tabs label="Where it holds" names={scopes} value={scope} onChange={setScope} />
      <When loaded={loaded} what="the change">
        {({ path, lines }) => (
          <section className="panel">
            <header>
              <code>{path}</code>
            </header>
            <div className="scroll">
              <Diff name={path} lines={lines} />
            </div>
          </section>
        )}
      </When>
      <Failure error={error} retry={loaded.reload} />
      <footer>
        <button onClick={onClose}>Cancel</button>
        <button className="primary" disabled={!loaded.value || isBusy} onClick={() => run(save)}>
          Save
        </button>
      </footer>
    </Dialog>
  );
}
