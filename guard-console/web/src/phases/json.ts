// Reads and changes the value of a file, whatever shape a person has typed. No value is changed in place.

export type Json = null | boolean | number | string | Json[] | Table;
export interface Table {
  [key: string]: Json;
}

/** A key that gets another name, and keeps its place and comments in the text. */
export interface Rename {
  within: string[];
  from: string;
  to: string;
}

export const isTable = (value: Json | undefined): value is Table =>
  typeof value === "object" && value !== null && !Array.isArray(value);
export const asTable = (value: Json | undefined): Table => (isTable(value) ? value : {});
export const asText = (value: Json | undefined): string => (typeof value === "string" ? value : "");
/** One value stands for a list of one. */
export const asList = (value: Json | undefined): Json[] =>
  Array.isArray(value) ? value : value === undefined || value === null ? [] : [value];

export function get(value: Json | undefined, path: string[]): Json | undefined {
  return path.reduce(
    (outer, key) => (isTable(outer) && Object.hasOwn(outer, key) ? outer[key] : undefined),
    value,
  );
}

/** Sets a value, or removes it. The tables that this empties go too, except for the outer `kept` ones. */
export function set(
  value: Json | undefined,
  [key = "", ...rest]: string[],
  wanted: Json | undefined,
  kept = 0,
): Table {
  const inner = rest.length ? set(get(value, [key]), rest, wanted, kept - 1) : wanted;
  const goes = inner === undefined || (rest.length > 0 && kept <= 0 && Object.keys(inner ?? {}).length === 0);
  if (!goes) return { ...asTable(value), [key]: inner };
  return Object.fromEntries(Object.entries(asTable(value)).filter(([name]) => name !== key));
}

export function renamed(value: Json, { within, from, to }: Rename): Json {
  const entries = Object.entries(asTable(get(value, within))).map(
    ([name, one]) => [name === from ? to : name, one] as const,
  );
  return set(value, within, Object.fromEntries(entries));
}

/** The first of `stem`, `stem2`, `stem3` and so on that is not taken. */
export function freeName(stem: string, taken: string[]): string {
  let name = stem;
  for (let number = 2; taken.includes(name); number++) name = `${stem}${number}`;
  return name;
}
