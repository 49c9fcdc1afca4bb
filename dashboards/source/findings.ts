// Queries and panels about findings, for all dashboards. Replicas report the same things, so every
// query takes the maximum over them before it sums.

import { badAboveZero, stat, table, trend, type Tile } from "./panels.js";

export const inCluster = 'cluster=~"$cluster"';
export const inScope = `${inCluster}, namespace=~"$namespace"`;
/** For the series that have the label. The chart renames it to fit the config. */
export const ofTeam = `${inScope}, team=~"$team"`;

/** Exact counts. Replicas may group them differently, hence the inner sum. */
export function findings(matchers: string, by = ""): string {
  const group = [...new Set(["cluster", "job", ...by.split(", ").filter(Boolean)])].join(", ");
  const each = `max by (${group}) (sum by (${group}, instance) (plumbline_findings{${ofTeam}, ${matchers}}))`;
  return `sum by (${by}) (${each})`;
}

/** 1 for each cluster that had a replica within a day, or should have one. */
export function knownClusters(matcher: string): string {
  const signs = [
    `last_over_time(plumbline_ready{${matcher}}[1d])`,
    `up{${matcher}, job=~".*plumbline.*"}`,
    `ALERTS{${matcher}, alertname="PlumblineDown"}`,
    `up{${matcher}, cluster!="", job=~"apiserver|kubernetes-apiservers"}`,
  ];
  return `group by (cluster) (${signs.join(" or ")})`;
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

const inRange = (series: string): string => `last_over_time(${series}[$__range])`;

/** 1 for each cluster, with its page_url: from its rules, or else from the variable. */
function pages(): string {
  const recorded = `plumbline:page:info{${inCluster}}`;
  const latest = `topk by (cluster) (1, max by (cluster, page_url) (2 * ${recorded} or ${inRange(recorded)}))`;
  const clusters = `group by (cluster) (${inRange(`plumbline_ready{${inCluster}}`)})`;
  const fallback = `label_replace(${clusters}, "page_url", "$page", "cluster", "(.*)")`;
  return `group by (cluster, page_url) (${latest} or on (cluster) ${fallback})`;
}

// A number, because by name info would sort before warning.
const severities = [
  { value: 3, text: "critical", color: "red" },
  { value: 2, text: "warning", color: "orange" },
  { value: 1, text: "info", color: "blue" },
];
const severityRanks = severities
  .map(({ value, text }) => `label_replace(vector(${value}), "severity", "${text}", "severity", "")`)
  .join(" or ");

/** One row for each finding of the chosen time range, ended ones too. */
export function findingTable(spec: {
  title: string;
  description: string;
  matchers: string;
  /** Other titles for columns, by label. */
  labels?: Record<string, string>;
}): Tile {
  const labels = {
    cluster: "Cluster",
    team: "Team",
    namespace: "Namespace",
    kind: "Kind",
    name: "Name",
    cause: "Cause",
    check: "Check",
    reason: "Reason",
    id: "Finding",
    ...spec.labels,
  };
  const info = `plumbline_finding_info{${ofTeam}, ${spec.matchers}}`;
  const by = `by (severity, ${Object.keys(labels).join(", ")})`;
  // A finding's labels can change. Take those that it has now, or else those that it had longest.
  const chosen = `topk by (cluster, id) (1, max ${by} (1e9 * ${info} or count_over_time(${info}[$__range])))`;
  const rows = `group ${by} (${chosen}) * on (cluster) group_left (page_url) ${pages()}`;
  const column = (on: string, values: string): string => `max without (severity) (${rows} * on (${on}) group_left () (${values}))`;
  const ofFinding = (aggregate: string, series: string): string => `${aggregate} by (cluster, id) (${series})`;
  const [size, since, reporter] = ["size", "since_timestamp_seconds", "reporter_start_timestamp_seconds"].map(
    (name) => `plumbline_finding_${name}{${inCluster}}`,
  );
  // With no series it has ended only if a replica would have one for it. Otherwise its state is unknown.
  const withoutSeries = `plumbline_untracked_findings{${inCluster}} or plumbline_findings_omitted{${inCluster}, severity="info"}`;
  const ended = `0 * group by (cluster, id, check, severity) (${inRange(info)}) and on (cluster) plumbline_settled{${inCluster}} == 1 unless on (cluster, check, severity) (${withoutSeries})`;
  const finding = {
    title: "Open the evidence and the fix",
    url: "${__data.fields.Page:raw}/findings/${__data.fields.Finding}",
  };
  return table({
    title: spec.title,
    description: `${spec.description} The rows cover the chosen time range, and link to the evidence and the fix.`,
    labels: { ...labels, page_url: "Page" },
    hidden: ["Page"],
    values: [
      { title: "Severity", expr: column("severity", severityRanks), names: severities, leading: true },
      {
        title: "State",
        expr: column("cluster, id", `${ofFinding("group", reporter)} or ${ofFinding("max", ended)}`),
        names: [
          { value: 1, text: "firing", color: "text" },
          { value: 0, text: "ended", color: "green" },
        ],
        leading: true,
      },
      { title: "Count", expr: column("cluster, id", `${ofFinding("max", size)} or ${ofFinding("max", inRange(size))}`) },
      { title: "Since", expr: column("cluster, id", `1000 * ${ofFinding("min", inRange(since))}`), unit: "dateTimeAsIso" },
    ],
    links: { [labels.name]: finding, [labels.id]: finding },
    sortBy: { displayName: "Severity", desc: true },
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
