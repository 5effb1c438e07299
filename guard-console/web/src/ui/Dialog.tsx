import type { ReactNode } from "react";

const show = (dialog: HTMLDialogElement | null): void => dialog?.showModal();

interface Props {
  title: string;
  /** Escape does not close it while its work is under way. */
  isBusy?: boolean;
  onClose: () => void;
  children: ReactNode;
}

export function Dialog(props: Props): ReactNode {
  return (
    <dialog
      ref={show}
      aria-label={props.title}
      onCancel={(event) => props.isBusy && event.preventDefault()}
      onClose={props.onClose}
    >
      <h2>{props.title}</h2>
      {props.children}
    </dialog>
  );
}
