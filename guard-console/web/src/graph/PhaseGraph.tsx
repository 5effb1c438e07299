// Phases and the arrows between them, for the editor and for a run.
import {
  Background,
  BaseEdge,
  Controls,
  type Edge,
  EdgeLabelRenderer,
  type EdgeProps,
  Handle,
  MarkerType,
  type Node,
  type NodeProps,
  Position,
  ReactFlow,
  useReactFlow,
} from "@xyflow/react";
import { type ReactNode, useEffect, useMemo, useState } from "react";
import {
  arrange,
  type Arrow,
  curve,
  type Layout,
  NODE,
  type Point,
  type Route,
  routeBetween,
} from "./layout";

/** At one end of an arrow, it stands for whichever phase is interrupted. */
export const RETURN = "$return";

export interface GraphPhase {
  name: string;
  note: string;
  /** Any of start, final, current, unvisited and broken. */
  looks: string[];
  problem?: string;
}

export interface GraphArrow extends Arrow {
  /** Any of taken, implied and chosen. */
  looks: string[];
  choose?: () => void;
}

export type Positions = ReadonlyMap<string, Point>;

interface Editing {
  /** The middles of the phases that have been dragged. */
  positions: Positions;
  move: (phase: string, centre: Point) => void;
  connect: (from: string, to: string) => void;
}

interface Props {
  phases: GraphPhase[];
  arrows: GraphArrow[];
  chosen?: string;
  choose: (phase: string | undefined) => void;
  editing?: Editing;
}

type PhaseNode = Node<{ phase: GraphPhase }>;
type ArrowEdge = Edge<{ arrow: GraphArrow; route: Route }>;

function PhaseBox({ data: { phase }, isConnectable }: NodeProps<PhaseNode>): ReactNode {
  return (
    <div className={`phase ${phase.looks.join(" ")}`} title={phase.problem}>
      <b>{phase.name === RETURN ? "any phase" : phase.name}</b>
      <small>{phase.note}</small>
      <Handle
        type="target"
        position={Position.Top}
        isConnectable={isConnectable}
        isConnectableStart={false}
      />
      <Handle
        type="source"
        position={Position.Bottom}
        isConnectable={isConnectable && phase.name !== RETURN}
        title="Drag to another phase"
      />
    </div>
  );
}

function ArrowLine({ data, markerEnd }: EdgeProps<ArrowEdge>): ReactNode {
  if (!data) return null;
  const { arrow, route } = data;
  const looks = arrow.looks.join(" ");
  return (
    <>
      <BaseEdge className={looks} path={curve(route.points)} markerEnd={markerEnd} />
      <EdgeLabelRenderer>
        <button
          className={`arrow-label nodrag nopan ${looks}`}
          style={{ left: route.label.x, top: route.label.y }}
          title={`${arrow.label}: from ${arrow.from} to ${arrow.to}`}
          disabled={!arrow.choose}
          onClick={(event) => (event.stopPropagation(), arrow.choose?.())}
        >
          {arrow.label}
        </button>
      </EdgeLabelRenderer>
    </>
  );
}

const TYPES = { nodeTypes: { phase: PhaseBox }, edgeTypes: { arrow: ArrowLine } };
const FIT = { padding: "28px", maxZoom: 1.1 } as const;

function FitWhenChanged({ shape }: { shape: string }): ReactNode {
  const { fitView } = useReactFlow();
  useEffect(() => {
    const fit = () => void fitView(FIT);
    // The library learns of its new size a frame later.
    const fitSoon = () => setTimeout(fit, 50);
    fit();
    addEventListener("resize", fitSoon);
    return () => removeEventListener("resize", fitSoon);
  }, [fitView, shape]);
  return null;
}

/** `shape` has the phases and arrows as JSON, so that the layout stays while they do. */
function useLayout(shape: string): Layout {
  return useMemo(() => arrange(...(JSON.parse(shape) as [string[], Arrow[]])), [shape]);
}

// The library puts a node's id into selectors.
const idOf = (phase: string) => encodeURIComponent(phase.toWellFormed());

/** The phase whose box holds this element. */
export function phaseAt(element: Element): string | undefined {
  const id = element.closest<HTMLElement>(".react-flow__node")?.dataset.id;
  return id && decodeURIComponent(id);
}

export function PhaseGraph({ phases: own, arrows: all, chosen, choose, editing }: Props): ReactNode {
  const needsReturn = all.some(({ from, to }) => from === RETURN || to === RETURN);
  const phases = needsReturn
    ? [...own, { name: RETURN, note: "that an edit interrupts", looks: ["any"] }]
    : own;
  const names = phases.map(({ name }) => name);
  const arrows = all.filter(({ from, to }) => names.includes(from) && names.includes(to));
  const shape = JSON.stringify([names, arrows.map(({ from, to, label }) => ({ from, to, label }))]);
  const layout = useLayout(shape);
  const [dragged, setDragged] = useState<[string, Point]>();
  const moved = new Map([...(editing?.positions ?? []), ...(dragged ? [dragged] : [])]);
  const centres = new Map([...layout.centres, ...moved]);

  const nodes = phases.map((phase): PhaseNode => {
    const { x = 0, y = 0 } = centres.get(phase.name) ?? {};
    const position = { x: x - NODE.width / 2, y: y - NODE.height / 2 };
    const ariaLabel = `Phase ${phase.name}`;
    return {
      id: idOf(phase.name),
      type: "phase",
      data: { phase },
      position,
      ...NODE,
      measured: NODE,
      selected: phase.name === chosen,
      ariaLabel,
    };
  });
  const edges = arrows.map((arrow, index): ArrowEdge => {
    const isMoved = moved.has(arrow.from) || moved.has(arrow.to);
    const route = (isMoved ? undefined : layout.routes[index]) ?? routeBetween(arrows, index, centres);
    const markerEnd = {
      type: MarkerType.ArrowClosed,
      width: 26,
      height: 26,
      markerUnits: "userSpaceOnUse",
      color: "context-stroke",
    };
    return {
      id: String(index),
      type: "arrow",
      source: idOf(arrow.from),
      target: idOf(arrow.to),
      data: { arrow, route },
      markerEnd,
    };
  });
  return (
    <div className="graph">
      <ReactFlow
        {...TYPES}
        aria-label="Graph of phases"
        nodes={nodes}
        edges={edges}
        fitView
        fitViewOptions={FIT}
        minZoom={0.15}
        nodesDraggable={!!editing}
        nodesConnectable={!!editing}
        edgesFocusable={false}
        deleteKeyCode={null}
        selectionKeyCode={null}
        multiSelectionKeyCode={null}
        panActivationKeyCode={null}
        proOptions={{ hideAttribution: true }}
        onPaneClick={() => choose(undefined)}
        onEdgeClick={(_, edge) => edge.data?.arrow.choose?.()}
        onConnect={({ source, target }) =>
          editing?.connect(decodeURIComponent(source), decodeURIComponent(target))
        }
        onNodesChange={(changes) => {
          for (const name of names) {
            for (const change of changes.getForNode(idOf(name))) {
              if (change.type === "select" && change.selected) choose(name === RETURN ? undefined : name);
              if (change.type !== "position" || !change.position) continue;
              const centre = {
                x: change.position.x + NODE.width / 2,
                y: change.position.y + NODE.height / 2,
              };
              setDragged(change.dragging ? [name, centre] : undefined);
              if (!change.dragging) editing?.move(name, centre);
            }
          }
        }}
      >
        <Background gap={20} />
        <Controls showInteractive={false} fitViewOptions={FIT} />
        <FitWhenChanged shape={`${String(editing?.positions.size === 0)}${shape}`} />
      </ReactFlow>
    </div>
  );
}
