// Numbers, times and errors in words.
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const MOMENT = new Intl.DateTimeFormat(undefined, {
  dateStyle: "medium",
  timeStyle: "medium",
  hourCycle: "h23",
});

export const clock = (time: string | number): string => CLOCK.format(new Date(time));
export const moment = (time: string | number): string => MOMENT.format(new Date(time));
export const count = (number: number, noun: string): string =>
  `${number.toLocaleString()} ${noun}${number === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;

export function duration(milliseconds: number): string {
  const seconds = Math.round(milliseconds / 1000);
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

/** The server's messages are written to follow a program's name. */
export const sentence = (text: string): string =>
  text.replace(/^[a-z]+:? /, (word) => word.charAt(0).toUpperCase() + word.slice(1));

export const messageOf = (error: unknown): string =>
  sentence(error instanceof Error ? error.message : String(error));
