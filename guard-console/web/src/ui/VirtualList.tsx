// A list of any length, of which only the rows in view exist.
import {
  type KeyboardEvent,
  type ReactNode,
  useEffect,
  useEffectEvent,
  useId,
  useRef,
  useState,
} from "react";

/** Browsers cap an element's height, so a longer list scrolls faster than its bar. */
const TALLEST = 8_000_000;

interface Props<T> {
  label: string;
  items: T[];
  chosen: T | undefined;
  choose: (item: T) => void;
  rowHeight?: number;
  /** It gets the keys that do not move in the list. */
  onKey?: (item: T, key: string) => void;
  /** Draws the items in view. `frame` makes a row of an item's content. */
  children: (inView: T[], frame: (item: T, content: ReactNode) => ReactNode) => ReactNode;
}

export function VirtualList<T>({
  label,
  items,
  chosen,
  choose,
  rowHeight = 26,
  onKey,
  children,
}: Props<T>): ReactNode {
  const [box, id] = [useRef<HTMLDivElement>(null), useId()];
  const [top, setTop] = useState(0);
  const [height, setHeight] = useState(600);
  const total = Math.min(items.length * rowHeight, TALLEST);
  const speed = total > height ? (items.length * rowHeight - height) / (total - height) : 1;
  const scrolled = Math.max(0, Math.min(top, total - height));
  const first = Math.floor((scrolled * speed) / rowHeight);
  const inView = items.slice(first, first + Math.ceil(height / rowHeight) + 1);

  useEffect(() => {
    const observer = new ResizeObserver(([entry]) => setHeight(entry?.contentRect.height ?? 0));
    if (box.current) observer.observe(box.current);
    return () => observer.disconnect();
  }, [box]);

  const reveal = useEffectEvent(() => {
    const at = chosen === undefined ? -1 : items.indexOf(chosen) * rowHeight;
    const wanted = Math.min(at, Math.max(scrolled * speed, at + rowHeight - height));
    if (at >= 0) box.current?.scrollTo({ top: wanted / speed });
  });
  useEffect(() => reveal(), [chosen, height]);

  function press(event: KeyboardEvent) {
    const page = Math.floor(height / rowHeight);
    const moves: Record<string, number> = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: page,
      PageUp: -page,
      End: Infinity,
      Home: -Infinity,
    };
    const move = moves[event.key];
    if (event.key === " ") event.preventDefault();
    if (move === undefined) return chosen === undefined ? undefined : onKey?.(chosen, event.key);
    event.preventDefault();
    const at = chosen === undefined ? -1 : items.indexOf(chosen);
    const next = items[Math.max(0, Math.min(at + move, items.length - 1))];
    if (next !== undefined) choose(next);
  }

  const frame = (item: T, content: ReactNode) => (
    <div
      key={first + inView.indexOf(item)}
      id={item === chosen ? id : undefined}
      role="option"
      aria-selected={item === chosen}
      style={{ height: rowHeight }}
      onClick={() => choose(item)}
    >
      {content}
    </div>
  );
  return (
    <div
      ref={box}
      className="list"
      role="listbox"
      aria-label={label}
      aria-activedescendant={id}
      tabIndex={0}
      onKeyDown={press}
      onScroll={(event) => setTop(event.currentTarget.scrollTop)}
    >
      {items.length === 0 && <p className="dim pad">None.</p>}
      <div style={{ height: total }}>
        <div style={{ translate: `0 ${scrolled - ((scrolled * speed) % rowHeight)}px` }}>
          {children(inView, frame)}
        </div>
      </div>
    </div>
  );
}
