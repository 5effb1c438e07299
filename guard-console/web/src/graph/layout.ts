// Places phases from top to bottom, and routes the arrows between them.
import dagre from "@dagrejs/dagre";

export const NODE = { width: 168, height: 54 };

export interface Point {
  x: number;
  y: number;
}

export interface Arrow {
  from: string;
  to: string;
  label: string;
}

export interface Layout {
  /** The middle of each phase. */
  centres: Map<string, Point>;
  routes: Route[];
}

export interface Route {
  points: Point[];
  label: Point;
}

export function arrange(phases: string[], arrows: Arrow[]): Layout {
  const graph = new dagre.graphlib.Graph({ multigraph: true });
  graph.setGraph({ rankdir: "TB", nodesep: 36, edgesep: 18, ranksep: 44 });
  // A phase's own name could be one that the library's plain objects have already.
  const id = (phase: string) => `p${phases.indexOf(phase)}`;
  for (const phase of phases) graph.setNode(id(phase), { ...NODE });
  for (const [index, { from, to, label }] of arrows.entries()) {
    const size = { width: Math.min(label.length, 30) * 7 + 14, height: 20, labelpos: "c" };
    if (from !== to) graph.setEdge(id(from), id(to), size, `a${index}`);
  }
  dagre.layout(graph);
  const centres = new Map(phases.map((phase) => [phase, graph.node(id(phase)) as Point]));
  const routes = arrows.map(({ from, to }, index) => {
    if (from === to) return routeBetween(arrows, index, centres);
    const { points, x, y } = graph.edge(id(from), id(to), `a${index}`) as Point & { points: Point[] };
    return { points, label: { x, y } };
  });
  return { centres, routes };
}

/** Where the line from a phase's middle to a point leaves its box. */
function border(centre: Point, toward: Point): Point {
  const [dx, dy] = [toward.x - centre.x, toward.y - centre.y];
  const scale = 1 / Math.max(Math.abs(dx) / (NODE.width / 2), Math.abs(dy) / (NODE.height / 2), 1);
  return { x: centre.x + dx * scale, y: centre.y + dy * scale };
}

/** A direct route, for a loop and for a phase that has been dragged. It bends away from its twins. */
export function routeBetween(arrows: Arrow[], index: number, centres: ReadonlyMap<string, Point>): Route {
  const { from = "", to = "" } = arrows[index] ?? {};
  const [start, end] = [centres.get(from) ?? { x: 0, y: 0 }, centres.get(to) ?? { x: 0, y: 0 }];
  const twins = arrows.slice(0, index).filter((other) => other.from === from && other.to === to).length;
  if (from === to) {
    const [side, reach] = [start.x + NODE.width / 2, start.x + NODE.width / 2 + 44];
    const at = (x: number, dy: number) => ({ x, y: start.y + dy });
    return {
      points: [at(side, 14), at(reach, 20), at(reach, -20), at(side, -14)],
      label: at(reach + 8, twins * 22),
    };
  }
  const hasReverse = arrows.some((other) => other.from === to && other.to === from);
  const bend = (60 * (twins + Number(hasReverse))) / (Math.hypot(end.x - start.x, end.y - start.y) || 1);
  const middle = (share: number) => ({
    x: (start.x + end.x) / 2 + (end.y - start.y) * bend * share,
    y: (start.y + end.y) / 2 - (end.x - start.x) * bend * share,
  });
  return { points: [border(start, middle(1)), middle(1), border(end, middle(1))], label: middle(0.7) };
}

/** An SVG path that starts and ends at the outer points, and curves past the others. */
export function curve([first = { x: 0, y: 0 }, ...rest]: Point[]): string {
  const parts = rest.map((point, index) => {
    const next = rest[index + 1];
    return next
      ? `Q${point.x},${point.y} ${(point.x + next.x) / 2},${(point.y + next.y) / 2}`
      : `L${point.x},${point.y}`;
  });
  return `M${first.x},${first.y} ${parts.join(" ")}`;
}
