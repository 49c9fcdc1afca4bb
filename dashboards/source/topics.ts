// The dashboards that each cover a few checks. Each has one table of findings, since Grafana cannot
// shrink a table that has few rows.

import { checks } from "./checks.js";
import { inCluster } from "./clusters.js";
import { dashboard } from "./dashboard.js";
import { caveats, checkRuns, findingCount, findingTable, findingTrend, inScope } from "./findings.js";
import { trend, type Tile } from "./panels.js";

type Topic = (typeof checks)[number]["dashboard"];

const MAX_PANELS_IN_ROW = 6;

const checksOf = (topic: Topic) => checks.filter((check) => check.dashboard === topic);

/** Matches the checks whose alerts link to this dashboard. */
export function checksOn(topic: Topic): string {
  return `check=~"${checksOf(topic).map((check) => check.name).join("|")}"`;
}

/** The count panels of a dashboard's checks, in rows of about equal length. */
function countRows(topic: Topic): Tile[][] {
  const tiles = checksOf(topic).flatMap(({ name, countPanel }) => {
    const matchers = `check="${name}"`;
    return countPanel ? [findingCount({ ...countPanel, matchers, alarm: "orange", provided: checkRuns(matchers) })] : [];
  });
  const rows = Math.ceil(tiles.length / MAX_PANELS_IN_ROW);
  const start = (row: number): number => Math.ceil((row * tiles.length) / rows);
  return Array.from({ length: rows }, (_, row) => tiles.slice(start(row), start(row + 1)));
}

function topic(name: Topic, spec: { title: string; description: string; aboutTable: string; trends: Tile[] }) {
  const matchers = checksOn(name);
  return dashboard(name, spec.title, spec.description, [
    caveats(matchers),
    ...countRows(name),
    [findingTable({ title: "Findings", description: spec.aboutTable, matchers, height: checksOf(name).length > 4 ? 10 : 8 })],
    spec.trends,
  ]);
}

export const ownership = topic("ownership", {
  title: "Ownership and stuck objects",
  description: "Children that will leak or have lost their owner, deletions and rollouts that do not finish, and broken webhooks.",
  aboutTable: "Count is the number of an owner's children, of the objects that wait for a cause, or of a Service's webhooks.",
  trends: [findingTrend(checksOn("ownership"), "check", "Findings by check")],
});

export const loops = topic("loops", {
  title: "Loops and growth",
  description: "Controllers that never come to rest, objects that pile up, and who writes most.",
  aboutTable: "Count is the number of writes that were measured, or the size of the pile.",
  trends: [
    trend({
      title: "Top writers",
      description: "Changes by field manager and resource, for the ten busiest, in all namespaces.",
      unit: "ops",
      ranked: true,
      series: {
        "{{manager}}: {{resource}}": `topk(10, sum by (manager, resource) (max by (cluster, job, manager, resource) (rate(plumbline_writes_total{${inCluster}}[$__rate_interval]))) > 0)`,
      },
    }),
  ],
});

/** The rise in five minutes. increase() alone misses a counter that is born above zero. */
function rise(metric: string, by: string): string {
  const series = `${metric}{${inScope}}`;
  const each = `(${series} unless last_over_time(${series}[1h] offset 5m)) or increase(${series}[5m])`;
  return `sum by (${by}) (max without (instance, pod) (${each}))`;
}

export const storms = topic("storms", {
  title: "Force deletes and storms",
  description: "Pods deleted with no grace period, workloads that roll over and over, and floods of Events.",
  aboutTable: "Count is the number of pods, changes or Events. Who forced a delete is known with an audit log or the webhook.",
  trends: [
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
      colors: { Warning: "orange" },
      series: {
        "{{type}}": `sum by (type) (max by (cluster, job, type) (rate(plumbline_events_total{${inCluster}}[$__rate_interval])))`,
      },
    }),
  ],
});
