import type { ReactNode } from "react";
import type { Definition } from "./Definition";
import type { Setting } from "./dialects";
import type { Draft } from "./Draft";
import { SettingField } from "./fields";

export interface Edited {
  definition: Definition;
  draft: Draft;
}

/** The fields for some settings of the table that `within` leads to. */
export function Settings({
  definition,
  draft,
  within,
  settings,
}: Edited & { within: string[]; settings: Setting[] }): ReactNode {
  return settings.map((setting) => {
    const path = [...within, ...setting.path];
    return (
      <SettingField
        key={setting.label}
        setting={setting}
        value={definition.get(path)}
        phases={definition.phases}
        onChange={(value) => draft.edit((present) => present.set(path, value))}
      />
    );
  });
}
