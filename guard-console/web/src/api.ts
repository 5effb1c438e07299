// Calls the console's server.
import { useCallback } from "react";
import type { Calls } from "./calls";
import { type Loaded, useLoaded } from "./ui/useLoaded";

/** Storage belongs to one port, unlike a cookie. */
const TOKEN = "guard-ebpf-token";

export class CallError extends Error {
  /** The status is 0 if the server did not answer. */
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

/** Trades the code of a one-use link for a token. */
export async function signIn(): Promise<void> {
  const code = /^#code=(\w+)$/.exec(location.hash)?.[1];
  if (!code) return;
  location.replace("#/now");
  const response = await fetch("/token", { method: "POST", body: code });
  if (response.ok) localStorage.setItem(TOKEN, await response.text());
}

type Asked<Name extends keyof Calls> = Calls[Name][0];
type Answer<Name extends keyof Calls> = Calls[Name][1];

export async function call<Name extends keyof Calls>(name: Name, asked: Asked<Name>): Promise<Answer<Name>> {
  const headers = { Authorization: `Bearer ${localStorage.getItem(TOKEN) ?? ""}` };
  const response = await fetch(`/api/${name}`, {
    method: "POST",
    headers,
    body: JSON.stringify(asked),
  }).catch(() => {
    throw new CallError("The console does not answer.", 0);
  });
  if (!response.ok) throw new CallError(await response.text(), response.status);
  return (await response.json()) as Answer<Name>;
}

/** Makes a call, and makes it again when what is asked changes. */
export function useCall<Name extends keyof Calls>(name: Name, asked: Asked<Name>): Loaded<Answer<Name>> {
  const json = JSON.stringify(asked);
  return useLoaded(useCallback(() => call(name, JSON.parse(json) as Asked<Name>), [name, json]));
}
