// Queries and panels about findings, for all dashboards. Replicas report the same things, so every
// query takes the maximum over them before it sums.

import { badAboveZero, stat, table, trend, type Tile } from "./panels.js";

export const inCluster = 'cluster=~"$cluster"';
export const inScope = `${inCluster}, namespace=~"$namespace"`;

/** Exact counts. Team labels can split a replica's count, hence the inner sum. */
export function findings(matchers: string, by = ""): string {
  const group = "cluster, job, check, severity, namespace";
  const each = `max by (${group}) (sum by (${group}, instance) (plumbline_findings{${inScope}, ${matchers}}))`;
  return `sum by (${by}) (${each})`;
}

/** Zero only where a replica is ready to say so. */
export function orZero(expr: string, by = ""): string {
  return `${expr} or 0 * max by (${by}) (plumbline_ready{${inCluster}} == 1)`;
}

export function findingCount(title: string, description: string, matchers: string, color = "orange"): Tile {
  return stat({ title, description, expr: orZero(findings(matchers)), scale: badAboveZero(color) });
}

export function findingTrend(matchers: string, by: string, title: string): Tile {
  return trend({
    title,
    description: "Findings that were firing and not ignored. The counts are exact, whatever the cap on series.",
    unit: "short",
    stacked: true,
    series: { [`{{${by}}}`]: findings(matchers, by) },
  });
}

export function findingTable(spec: {
  title: string;
  description: string;
  matchers: string;
  /** Other titles for columns, by label. */
  labels?: Record<string, string>;
}): Tile {
  const labels = {
    severity: "Severity",
    cluster: "Cluster",
    namespace: "Namespace",
    kind: "Kind",
    name: "Name",
    cause: "Cause",
    check: "Check",
    reason: "Reason",
    id: "Finding",
    ...spec.labels,
  };
  const rows = `max by (${Object.keys(labels).join(", ")}) (plumbline_finding_info{${inScope}, ${spec.matchers}})`;
  const column = (aggregate: string, metric: string): string =>
    `${rows} * on (cluster, id) group_left () ${aggregate} by (cluster, id) (${metric}{${inScope}})`;
  const finding = { title: "Open the evidence and the fix", url: "${page:raw}/findings/${__data.fields.Finding}" };
  return table({
    title: spec.title,
    description: `${spec.description} A row's links open its evidence and its fix.`,
    labels,
    values: [
      { title: "Count", expr: column("max", "plumbline_finding_size") },
      { title: "Age", expr: `time() - ${column("min", "plumbline_finding_since_timestamp_seconds")}`, unit: "s" },
    ],
    links: { [labels.name]: finding, [labels.id]: finding },
    sortBy: { displayName: "Age", desc: false },
  });
}

/** For the top of every dashboard: an empty table means little while this is above zero. */
export const unseen = stat({
  title: "Blind spots",
  description: "Resources and sources that no replica can read. Faults in them go unreported.",
  expr: orZero(`sum(${blindSpots()})`),
  scale: badAboveZero("red"),
});

/** By cluster, as the replica that sees most has it. */
export function blindSpots(): string {
  const gaps = `count by (cluster, job, instance) (plumbline_coverage_gap_info{${inCluster}, blinding="true"})`;
  return `min by (cluster) (${gaps} or 0 * max by (cluster, job, instance) (plumbline_ready{${inCluster}} == 1))`;
}
