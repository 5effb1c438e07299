// Where the guard's TOML and Statewright's JSON keep each part of a definition.
import { asList, asTable, asText, get, isTable, type Json, set, type Table } from "./json";

/** A setting that one control edits. */
export interface Setting {
  label: string;
  path: string[];
  /** With `only`, no list means everything, and an empty one nothing. */
  kind: "text" | "prose" | "list" | "only" | "number" | "flag" | "phase" | "target" | "json";
  hint?: string;
  /** A flag's value when it is set. */
  yes?: Json;
}

export interface Branch {
  name: string;
  start: string;
  end: string;
}

/** One choice of a transition. */
export interface Way {
  kind: "plain" | "invoke" | "fork";
  to: string;
  when: string[];
  /** The question for a person, which may be empty. */
  approval: string | null;
  invoke: string;
  input?: Json;
  branches: Branch[];
  join: string;
  onFail: string;
}

export interface Dialect {
  start: string;
  phases: string;
  conditions: string;
  /** The kinds of condition, each with what a new one says. */
  conditionKinds: Record<string, Table>;
  builtInConditions: string[];
  interrupt: { files: Setting; handler: Setting };
  final: Setting;
  top: Setting[];
  groups: [title: string, settings: Setting[]][];
  /** Where a transition of this kind keeps these parts. */
  wayPaths: (kind: Way["kind"]) => Record<"to" | "onFail" | "join" | "branches", string[]>;
  branchKeys: [start: string, end: string];
  readNeeds: (way: Table) => Pick<Way, "when" | "approval">;
  writeWhen: (way: Table, when: string[]) => Table;
  writeApproval: (way: Table, approval: string | null) => Table;
}

const setting = (label: string, path: string, kind: Setting["kind"], hint?: string): Setting => ({
  label,
  path: path.split("."),
  kind,
  hint,
});

const INSTRUCTIONS = setting("Instructions", "instructions", "prose", "What the agent is told in this phase");
const SAFE_NEXT = setting("Any other event leads to", "safe_next", "target");
const BLOCKED_ENV = setting("Blocked variables", "blocked_env", "list", "PROD_*");
const CONTEXT = setting("Context, as JSON", "context", "json", '{"attempts": 0}');
const COMPARISON = { field: "visits", op: "lt", value: 3 };

const TOML: Dialect = {
  start: "start",
  phases: "phases",
  conditions: "conditions",
  conditionKinds: { passed: { passed: "make lint" }, changed: { changed: ["docs/"] }, field: COMPARISON },
  builtInConditions: ["tests_passed", "tests_failed"],
  interrupt: {
    files: setting("When one of these is edited", "changed", "list", "db/**/*.sql"),
    handler: setting("Go to", "to", "phase"),
  },
  final: { ...setting("The work may end here", "final", "flag"), yes: true },
  top: [
    setting("Name", "name", "text"),
    setting("First phase", "start", "phase"),
    setting("Test command", "test_command", "text", "Found in the project"),
    setting("Helpers, which run in every phase", "helpers", "list", "rust-analyzer"),
    CONTEXT,
  ],
  groups: [
    ["", [INSTRUCTIONS]],
    [
      "Paths",
      [
        setting("Only these may change", "write", "only", "src/  *.md  @tests  @plans"),
        setting("Frozen paths", "frozen", "list", "CHANGELOG.md"),
      ],
    ],
    [
      "Commands",
      [
        setting("Only these may run", "commands.allow", "only", "make lint  @tests"),
        setting("Denied commands", "commands.deny", "list", "git push"),
        BLOCKED_ENV,
      ],
    ],
    [
      "Tools",
      [
        setting("Only these tools", "tools.allow", "only", "Read"),
        setting("Denied tools", "tools.deny", "list", "WebFetch"),
      ],
    ],
    ["Network", [setting("Only these hosts", "network", "only", "*.github.com")]],
    [
      "Limits",
      [
        setting("Files", "limits.files", "number"),
        setting("Commands", "limits.commands", "number"),
        setting("Tool calls", "limits.tool_calls", "number"),
        setting("Lines in an edit", "limits.edit_lines", "number"),
      ],
    ],
    ["", [SAFE_NEXT]],
  ],
  wayPaths: () => ({ to: ["to"], onFail: ["on_fail"], join: ["join"], branches: ["fork"] }),
  branchKeys: ["start", "end"],
  readNeeds: ({ when, approval }) => ({
    when: asList(when).map(asText),
    approval: approval === true || typeof approval === "string" ? asText(approval) : null,
  }),
  writeWhen: (way, when) => set(way, ["when"], when.length > 1 ? when : when[0]),
  writeApproval: (way, approval) => set(way, ["approval"], approval === null ? undefined : approval || true),
};

const JSON_DIALECT: Dialect = {
  start: "initial",
  phases: "states",
  conditions: "guards",
  conditionKinds: { field: COMPARISON },
  builtInConditions: TOML.builtInConditions,
  interrupt: {
    files: setting("When this is edited", "trigger.file_pattern", "text", "db/**/*.sql"),
    handler: setting("Go to", "target", "phase"),
  },
  final: { ...setting("The work may end here", "type", "flag"), yes: "final" },
  top: [setting("Name", "id", "text"), setting("First phase", "initial", "phase"), CONTEXT],
  groups: [
    ["", [INSTRUCTIONS]],
    [
      "Commands",
      [
        setting("Only these may run", "allowed_commands", "only", "make test"),
        BLOCKED_ENV,
        setting("More blocked variables", "deny_env", "list"),
      ],
    ],
    [
      "Tools",
      [
        setting("Only these tools", "allowed_tools", "only", "Read"),
        setting("Denied tools", "disallowed_tools", "list", "WebFetch"),
      ],
    ],
    [
      "Limits",
      [
        setting("Files", "max_files_per_state", "number"),
        setting("Tool calls", "max_iterations", "number"),
        setting("Lines in an edit", "max_edit_lines", "number"),
      ],
    ],
    ["", [SAFE_NEXT]],
  ],
  wayPaths: (kind) => ({
    to: { plain: ["target"], invoke: ["on_complete"], fork: ["fork", "on_complete"] }[kind],
    onFail: kind === "fork" ? ["fork", "on_fail"] : ["on_fail"],
    join: ["fork", "join"],
    branches: ["fork", "branches"],
  }),
  branchKeys: ["initial", "terminal"],
  readNeeds: (way) => ({
    when: [...asList(way.guards), ...asList(way.guard)].map(asText),
    approval: way.requires_approval === true ? asText(way.approval_message) : null,
  }),
  writeWhen: (way, when) =>
    set(
      set(way, ["guard"], when.length === 1 ? when[0] : undefined),
      ["guards"],
      when.length > 1 ? when : undefined,
    ),
  writeApproval: (way, approval) =>
    set(
      set(way, ["requires_approval"], approval === null ? undefined : true),
      ["approval_message"],
      approval || undefined,
    ),
};

export const DIALECTS = { toml: TOML, json: JSON_DIALECT };

export function readWay(dialect: Dialect, written: Json): Way {
  const way = asTable(written);
  const kind = "invoke" in way ? "invoke" : "fork" in way ? "fork" : "plain";
  const [paths, [start, end]] = [dialect.wayPaths(kind), dialect.branchKeys];
  const branches = Object.entries(asTable(get(way, paths.branches)));
  return {
    kind,
    to: asText(isTable(written) ? get(way, paths.to) : written),
    ...dialect.readNeeds(way),
    invoke: asText(way.invoke),
    input: way.input,
    branches: branches.map(([name, branch]) => ({
      name,
      start: asText(get(branch, [start])),
      end: asText(get(branch, [end])),
    })),
    join: asText(get(way, paths.join)),
    onFail: asText(get(way, paths.onFail)),
  };
}

/** Changes only the parts that differ, so that fields which the guard does not know stay. */
export function writeWay(dialect: Dialect, written: Json, wanted: Way): Json {
  const before = readWay(dialect, written);
  const [old, paths, [start, end]] = [
    dialect.wayPaths(before.kind),
    dialect.wayPaths(wanted.kind),
    dialect.branchKeys,
  ];
  let way = asTable(written);
  if (before.kind !== wanted.kind) {
    for (const path of [old.to, old.onFail, old.join, ["fork"], ["invoke"], ["input"]])
      way = set(way, path, undefined);
  }
  way = set(way, paths.to, wanted.to);
  if (String(before.when) !== String(wanted.when)) way = dialect.writeWhen(way, wanted.when);
  if (before.approval !== wanted.approval) way = dialect.writeApproval(way, wanted.approval);
  if (wanted.kind !== "plain") way = set(way, paths.onFail, wanted.onFail || undefined);
  if (wanted.kind === "invoke") way = set(set(way, ["invoke"], wanted.invoke), ["input"], wanted.input);
  if (wanted.kind === "fork") {
    const present = get(way, paths.branches);
    const branches = wanted.branches.map((one, place) => {
      // A renamed branch has kept its place.
      const own = get(present, [one.name]) ?? get(present, [before.branches[place]?.name ?? one.name]);
      return [one.name, { ...asTable(own), [start]: one.start, [end]: one.end }] as const;
    });
    way = set(set(way, paths.branches, Object.fromEntries(branches)), paths.join, wanted.join || undefined);
  }
  return !isTable(written) && Object.keys(way).length === 1 ? wanted.to : way;
}
