import type { ReactNode } from "react";

export function Brand(): ReactNode {
  return (
    <h1 className="brand">
      <svg viewBox="0 0 24 24" aria-hidden>
        <path d="M12 1 3 4.5V11c0 5.6 3.7 10.2 9 12 5.3-1.8 9-6.4 9-12V4.5z" />
      </svg>
      guard-ebpf
    </h1>
  );
}
