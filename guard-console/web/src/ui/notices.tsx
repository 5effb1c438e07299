// What stands in the place of content that is missing, on its way, or has failed.
import type { ReactNode } from "react";
import type { Loaded } from "./useLoaded";

export function Empty({ title, children }: { title: string; children?: ReactNode }): ReactNode {
  return (
    <div className="empty">
      <h2>{title}</h2>
      <p>{children}</p>
    </div>
  );
}

export function Loading({ what }: { what: string }): ReactNode {
  return (
    <p className="loading dim" role="status">
      Loading {what}…
    </p>
  );
}

export function Failure({ error, retry }: { error?: string; retry?: () => void }): ReactNode {
  if (!error) return null;
  return (
    <p className="banner deny" role="alert">
      <Prose text={error} /> {retry && <button onClick={retry}>Try again</button>}
    </p>
  );
}

/** Shows the value once it is there. */
export function When<T>(props: {
  loaded: Loaded<T>;
  what: string;
  children: (value: T) => ReactNode;
}): ReactNode {
  const { value, error, reload } = props.loaded;
  if (error) return <Failure error={error} retry={reload} />;
  return value === undefined ? <Loading what={props.what} /> : props.children(value);
}

/** A sentence of the guard's, which puts commands between backticks. */
export function Prose({ text }: { text: string }): ReactNode {
  const parts = text.split("`");
  if (parts.length % 2 === 0) return text;
  return parts.map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part));
}
