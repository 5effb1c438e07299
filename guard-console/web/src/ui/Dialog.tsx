import type { ReactNode } from "react";

const show = (dialog: HTMLDialogElement | null): void => dialog?.showModal();

export function Dialog(props: { title: string; onClose: () => void; children: ReactNode }): ReactNode {
  return (
    <dialog ref={show} aria-label={props.title} onClose={props.onClose}>
      <h2>{props.title}</h2>
      {props.children}
    </dialog>
  );
}
