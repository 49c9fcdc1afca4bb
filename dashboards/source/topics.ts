// The dashboards that each cover a few checks.

import { blockerRow, release } from "./blockers.js";
import { checks } from "./checks.js";
import { dashboard } from "./dashboard.js";
import { findingCount, findings, findingTable, findingTrend, inCluster, inScope, orZero, unseen } from "./findings.js";
import { badAboveZero, stat, table, trend, type Tile } from "./panels.js";

type Check = (typeof checks)[number];

const MAX_PANELS_IN_ROW = 4;

/** Matches the checks whose descriptors name this table. */
function checksIn(table: Check["table"]): string {
  const names = checks.filter((check) => check.table === table).map((check) => check.name);
  return `check=~"${names.join("|")}"`;
}

/** The count panels of a dashboard's checks and then the others, in rows of about equal length. */
function countRows(dashboard: Check["dashboard"], ...others: Tile[]): Tile[][] {
  const counts = checks
    .filter((check) => check.dashboard === dashboard)
    .flatMap(({ name, countPanel }) =>
      countPanel ? [findingCount(countPanel.title, countPanel.description, `check=~"${name}"`)] : [],
    );
  const tiles = [...counts, ...others];
  const rows = Math.ceil(tiles.length / MAX_PANELS_IN_ROW);
  const start = (row: number): number => Math.ceil((row * tiles.length) / rows);
  return Array.from({ length: rows }, (_, row) => tiles.slice(start(row), start(row + 1)));
}

const ownerChecks = checksIn("Ownership");
const stuckChecks = checksIn("Stuck");

export const ownership = dashboard(
  "ownership",
  "Ownership and stuck objects",
  "Children that will leak or have lost their owner, deletions and rollouts that do not finish, and broken webhooks.",
  [
    ...countRows("ownership"),
    [
      findingTable({
        title: "Ownership",
        description: "One row for each owner. Count is the number of its children.",
        matchers: ownerChecks,
      }),
    ],
    [
      findingTable({
        title: "Stuck",
        description: "One row for each cause. Count is the number of objects that wait for it.",
        matchers: stuckChecks,
      }),
    ],
    [
      findingTable({
        title: "Webhooks",
        description: "One row for each Service that cannot be called. Count is the number of its webhooks.",
        matchers: checksIn("Webhooks"),
      }),
    ],
    [
      findingTrend(ownerChecks, "check", "Ownership over time"),
      findingTrend(stuckChecks, "check", "Stuck over time"),
      unseen,
    ],
  ],
);

/** The rise in five minutes. increase() alone misses a counter that is born above zero. */
function rise(metric: string, by: string): string {
  const series = `${metric}{${inScope}}`;
  const each = `(${series} unless last_over_time(${series}[1h] offset 5m)) or increase(${series}[5m])`;
  return `sum by (${by}) (max without (instance, pod) (${each}))`;
}

export const loops = dashboard(
  "loops",
  "Loops and growth",
  "Controllers that never come to rest, objects that pile up, and who writes most.",
  [
    ...countRows("loops", unseen),
    [
      findingTable({
        title: "Loops",
        description: "Controllers that never come to rest. Count is the number of writes that were measured.",
        matchers: checksIn("Loops"),
      }),
    ],
    [
      findingTable({
        title: "Growth",
        description: "Objects that pile up. Count is the size of the pile.",
        matchers: checksIn("Growth"),
      }),
    ],
    [
      trend({
        title: "Top writers",
        description: "Changes by field manager and resource, for the ten busiest, in all namespaces.",
        unit: "ops",
        series: {
          "{{manager}}: {{resource}}": `topk(10, sum by (manager, resource) (max by (cluster, job, manager, resource) (rate(plumbline_writes_total{${inCluster}}[$__rate_interval]))))`,
        },
      }),
    ],
  ],
);

const stormChecks = checksIn("Storms");

export const storms = dashboard(
  "storms",
  "Force deletes and storms",
  "Pods deleted with no grace period, workloads that roll over and over, and floods of Events.",
  [
    ...countRows("storms", unseen),
    [
      findingTable({
        title: "Force deletes",
        description: "Count is the number of pods. The actor is known with an audit log or the webhook.",
        matchers: checksIn("ForceDeletes"),
      }),
    ],
    [findingTable({ title: "Storms", description: "What sets each storm off.", matchers: stormChecks })],
    [
      trend({
        title: "Pods force-deleted",
        description: "In the five minutes before each point, by reason.",
        unit: "short",
        stacked: true,
        series: { "{{reason}}": rise("plumbline_force_deletes_total", "reason") },
      }),
      trend({
        title: "Rollouts",
        description: "Template changes in the five minutes before each point, in the ten busiest namespaces.",
        unit: "short",
        series: { "{{namespace}}": `topk(10, ${rise("plumbline_rollouts_total", "namespace")} > 0)` },
      }),
      trend({
        title: "Events",
        description: "Events in all namespaces, each repetition counted.",
        unit: "ops",
        stacked: true,
        series: {
          "{{type}}": `sum by (type) (max by (cluster, job, type) (rate(plumbline_events_total{${inCluster}}[$__rate_interval])))`,
        },
      }),
    ],
  ],
);

const removed = checksIn("ApiUse");
const blocking = `${removed}, severity!="info"`;

export const upgrade = dashboard("upgrade", "Upgrade readiness", "Who still calls an API that a coming release removes.", [
  ...countRows(
    "upgrade",
    findingCount("Will break", "Callers of an API that the target release no longer serves.", blocking, "red"),
    findingCount("For later", "Later removals, deprecations, stored versions, and clients that only follow discovery.", `${removed}, severity="info"`, "blue"),
    stat({
      title: "Clusters without evidence",
      description: "Clusters with no APIRequestCounts, audit log or server metrics. There, clients that only read go unseen.",
      expr: orZero(`count(max by (cluster) (plumbline_coverage_gap_info{${inCluster}, resource="api-use"}))`),
      scale: badAboveZero("orange"),
    }),
    unseen,
  ),
  blockerRow,
  [
    findingTable({
      title: "Calls to APIs that are being removed",
      description: "The cause names the caller or the field manager, where a source gives it.",
      matchers: removed,
      labels: { name: "API", namespace: "Used in" },
    }),
  ],
  [
    table({
      title: "Clusters",
      description: "Each cluster's release, the one to be ready for, and what stands in the way.",
      labels: { cluster: "Cluster", version: "Release", target: "Target" },
      values: [
        {
          title: "Will break",
          expr: `max by (cluster, version, target) (plumbline_kubernetes_info{${inCluster}}) * on (cluster) group_left () (${orZero(findings(blocking, "cluster"), "cluster")})`,
          scale: badAboveZero("red"),
        },
      ],
      sortBy: { displayName: "Will break", desc: true },
    }),
    findingTrend(removed, "severity", "Callers over time"),
  ],
], [release]);
