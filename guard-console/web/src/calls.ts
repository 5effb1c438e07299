// What each call of guard-console/src/api takes and returns.
import type { Outline, PackedRows } from "./log/source";
import type { Json, Rename } from "./phases/json";

export interface LiveLine {
  number: number;
  session: string;
  time: string;
  label: string;
  text: string;
  is_routine: boolean;
  is_refusal: boolean;
}

export interface PhaseView {
  definition: string;
  phase: string | null;
  instructions: string | null;
  limits: { name: string; used: number; limit: number }[];
}

export interface RunningSession {
  id: string;
  started: string;
  project: string | null;
  mode: string;
  is_frozen: boolean;
  processes: number;
  commands: number;
  refusals: number;
  policy_error: string | null;
  phase: PhaseView | null;
}

export interface Question {
  id: number;
  time: string;
  session: string;
  project: string;
  is_waiting: boolean;
  can_be_once: boolean;
  can_last: boolean;
  details: [label: string, text: string][];
}

export type Reply = "Once" | "ForSession" | "Always" | { Rejected: { message: string | null } };

export interface Now {
  latest: number;
  lines: LiveLine[];
  has_controller: boolean;
  problems: string[];
  sessions: RunningSession[];
  questions: Question[];
}

export interface Session {
  id: string;
  started: string;
  last: string;
  project: string | null;
  title: string;
  has_ended: boolean;
  has_phases: boolean;
  commands: number;
  refusals: number;
  approvals: number;
}

export interface Run {
  session: string;
  graph: {
    name: string;
    phases: string[];
    finals: string[];
    edges: { from: string; to: string; event: string; needs: string[] }[];
  };
  stays: Stay[];
  totals: { phase: string; visits: number; milliseconds: number; refusals: number }[];
}

export interface Stay {
  phase: string | null;
  event: string | null;
  by: string | null;
  entered: string;
  milliseconds: number;
  refusals: number;
}

/** A path that is not UTF-8 is a list of bytes. */
export type Path = string | number[];

export interface Change {
  path: Path;
  from: Path | null;
  name: string;
  kind: string;
  description: string;
  authors: string[];
  is_git: boolean;
  is_from_outside: boolean;
  is_recoverable: boolean;
  runs_as_you: boolean;
}

export interface Step {
  id: string;
  time: string;
  author: string;
  changes: Change[];
}

export interface Review {
  changes: Change[];
  steps: Step[];
  pushes: string[];
  connections: [to: string, times: number][];
  secrets: string[];
  statements: [what: string, loss: string | null][];
  read_elsewhere: string[];
  refusals: { what: string; why: string | null; times: number }[];
  warning: string | null;
}

export type DiffLine = [sign: string, text: string];

export interface UndoWanted {
  session: string;
  paths?: Path[];
  steps?: string[];
  to?: string;
  all?: boolean;
}

export interface UndoPlan {
  id: string;
  actions: [verb: string, subject: string][];
  left: [reason: string, names: string[]][];
  is_empty: boolean;
  is_running: boolean;
}

export interface UndoResult {
  restored: number;
  is_complete: boolean;
  remarks: string[];
  way_back: string | null;
}

export interface Decision {
  verdict: "allow" | "ask" | "deny";
  rule: string | null;
  source: string | null;
  reason: string | null;
  loss: string | null;
  instead: string | null;
}

export interface Rule {
  id: string;
  source: string;
  action: Decision["verdict"] | null;
  action_if: Record<string, string>;
  when: string[];
  unless: string[];
  only_if: string | null;
  reason: string;
  instead: string | null;
  matches: string[];
}

export interface Pack {
  id: string;
  description: string;
  rules: Rule[];
}

export interface Tried {
  project: string | null;
  command: string;
}

export interface Place {
  project: string | null;
  path: string;
}

export interface Problem {
  phase: string | null;
  line: number | null;
  message: string;
}

/** What the guard makes of a definition's text. */
export interface Reading {
  format: "toml" | "json";
  text: string;
  value: Json;
  problems: Problem[];
  warnings: string[];
  command: string;
}

type Draft = Place & { text: string };
type Exception = Tried & { is_for_all_projects: boolean };

export interface Calls {
  now: [number | null, Now];
  answer: [{ question: number; answer: Reply }, string];
  steer: [{ action: "freeze" | "thaw" | "grant"; session: string; path?: string }, null];
  sessions: [null, { sessions: Session[]; projects: string[] }];
  run: [string, Run | null];
  review: [string, Review];
  "review/diff": [{ session: string; path: Path; step?: string }, { lines: DiffLine[]; note: string | null }];
  "undo/plan": [UndoWanted, UndoPlan];
  "undo/apply": [string, UndoResult];
  "log/outline": [{ session: string; known: number }, [Outline, isAtEnd: boolean]];
  "log/rows": [{ session: string; rows: number[] }, PackedRows];
  "log/search": [{ session: string; query: string; known: number }, number[]];
  "phases/list": [string | null, { templates: [name: string, text: string][]; files: string[] }];
  "phases/open": [Place, { path: string; text: string; version: string }];
  "phases/read": [Draft, Reading];
  "phases/edit": [Draft & { renames: Rename[]; value: Json }, Reading];
  "phases/save": [Draft & { version: string | null }, { path: string; version: string }];
  "phases/try": [Draft & { phase: string; subject: string; is_path: boolean }, Decision];
  rules: [string | null, { packs: Pack[]; warnings: string[] }];
  "rules/try": [Tried, Decision];
  "exception/propose": [Exception, { path: string; lines: DiffLine[]; digest: string }];
  "exception/save": [Exception & { digest: string }, string | null];
}
