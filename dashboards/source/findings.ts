// Queries and panels about findings, for all dashboards. Replicas report the same things, so every
// query takes the maximum over them before it sums.

import { checks } from "./checks.js";
import { count, coverage, inCluster, latest, ready } from "./clusters.js";
import { stat, trend, UNKNOWN, type Described, type Name, type Tile } from "./panels.js";
import { check, cluster, namespace, table, team, type LabelColumn } from "./table.js";

export const inScope = `${inCluster}, namespace=~"$namespace"`;
/** For the series that have the label. The chart renames it to fit the config. */
export const ofTeam = `${inScope}, team=~"$team"`;

/** Exact counts. Replicas may group them differently, hence the inner sum. */
export function findings(matchers: string, by = "", metric = "plumbline_findings"): string {
  const group = [...new Set(["cluster", "job", ...by.split(", ").filter(Boolean)])].join(", ");
  const each = `max by (${group}) (sum by (${group}, instance) (${metric}{${ofTeam}, ${matchers}}))`;
  return `sum by (${by}) (${each})`;
}

/** For `count`: a check that is switched off vouches for nothing. Each that runs has this series. */
export const checkRuns = (matcher: string): string => `and on (cluster, job) plumbline_ignored_findings{${inCluster}, ${matcher}}`;

export function findingCount(spec: Described & { matchers: string; alarm: string; provided?: string }): Tile {
  return stat({ ...spec, expr: count(findings(spec.matchers), "", spec.provided) });
}

/** The first row of every dashboard: what the rest of it cannot show. */
export function caveats(matchers: string): Tile[] {
  const omitted = stat({
    title: "Not in the table",
    description: "Findings beyond limits.findingSeries. They are counted and they alert, but only Plumbline's page lists them.",
    expr: count(findings(matchers, "", "plumbline_findings_omitted")),
    alarm: "orange",
  });
  return [...coverage, omitted];
}

// A number, because by name info would sort before warning.
const severities: Name[] = [
  { value: 3, text: "critical", color: "red" },
  { value: 2, text: "warning", color: "orange" },
  { value: 1, text: "info", color: "blue" },
];
const severityRanks = severities
  .map(({ value, text }) => `label_replace(vector(${value}), "severity", "${text}", "severity", "")`)
  .join(" or ");

// Colours that can be told apart, with neither red nor green.
const palette = [
  ...["blue", "orange", "purple", "yellow", "#6ED0E0", "#F9A3D5", "#A2785C"],
  ...["super-light-blue", "#705DA0", "super-light-orange", "#0A7E9C", "#D633C5", "#9FA7B3", "#8A6D00"],
];
const trendColors = {
  check: Object.fromEntries(checks.map(({ name }, index) => [name, palette[index % palette.length]])),
  severity: Object.fromEntries(severities.map(({ text, color }) => [text, color])),
};

export function findingTrend(matchers: string, by: keyof typeof trendColors, title: string): Tile {
  return trend({
    title,
    description: "Findings that were firing and not ignored, whatever the cap on series. A cluster adds none while it is down.",
    unit: "short",
    stacked: true,
    series: { [`{{${by}}}`]: `${findings(matchers, by)} > 0` },
    colors: trendColors[by],
  });
}

const inRange = (series: string): string => `last_over_time(${series}[$__range])`;

/** 1 for each cluster, with its page_url: from its rules, or else from the variable. */
function pages(): string {
  const recorded = latest(`plumbline:page:info{${inCluster}, page_url!=""}`, "page_url", "$__range");
  // PromQL cannot escape a name, so one that could redirect the link is left out of it.
  const fallback = `label_replace(group by (cluster) (${inRange(ready)}), "page_url", "$page", "cluster", "([a-zA-Z0-9_.-]*)|.*")`;
  return `(${recorded} or on (cluster) ${fallback})`;
}

// Added to the severity. Only a finding that is known to fire has its severity's colour.
const [FIRING, UNSURE, ENDED] = [20, 10, 0];
const statuses: Name[] = severities.flatMap(({ value, text, color }) => [
  { value: FIRING + value, text, color },
  { value: UNSURE + value, text: `unknown (${text})`, color: UNKNOWN },
  { value: ENDED + value, text: `ended (${text})`, color: UNKNOWN },
]);

const subjectOfAnyCheck: LabelColumn[] = [check, namespace, { label: "object", title: "Object", width: 240, grows: true }];

/** One row for each finding of the chosen time range, ended ones too. */
export function findingTable(
  spec: Described & {
    matchers: string;
    height?: number;
    /** The columns that say what a finding is about. The last has the link. The label `object` is the kind and the name. */
    subject?: LabelColumn[];
  },
): Tile {
  const subject = spec.subject ?? subjectOfAnyCheck;
  const link = {
    title: "Open the evidence and the fix",
    url: "${__data.fields.Page:raw}/findings/${__data.fields.Finding}",
  };
  const labels: LabelColumn[] = [
    cluster,
    team,
    ...subject.map((column) => (column === subject.at(-1) ? { ...column, hasLongWords: true, link } : column)),
    { label: "cause", title: "Cause", width: 245, grows: true, hasLongWords: true },
    { label: "id", title: "Finding", width: 0 },
  ];
  const info = `plumbline_finding_info{${ofTeam}, ${spec.matchers}}`;
  const by = `by (severity, ${labels.map(({ label }) => label).join(", ")})`;
  // A finding's labels can change. Take those that it has now, or else those that it had longest.
  const weighted = `label_join(1e9 * ${info} or count_over_time(${info}[$__range]), "object", " ", "kind", "name")`;
  const rows = `group ${by} (topk by (cluster, id) (1, max ${by} (${weighted}))) * on (cluster) group_left (page_url) ${pages()}`;
  const column = (values: string): string => `max without (severity) (${rows} * on (cluster, id) group_left () (${values}))`;
  const ofFinding = (aggregate: string, series: string): string => `${aggregate} by (cluster, id) (${series})`;
  const [size, since, reporter] = ["size", "since_timestamp_seconds", "reporter_start_timestamp_seconds"].map(
    (name) => `plumbline_finding_${name}{${inCluster}}`,
  );
  // With no series it has ended only if a replica would have one for it. Otherwise its state is unknown.
  const withoutSeries = `plumbline_untracked_findings{${inCluster}} or plumbline_findings_omitted{${inCluster}, severity="info"}`;
  const ended = `${inRange(info)} and on (cluster) plumbline_settled{${inCluster}} == 1 unless on (cluster, check, severity) (${withoutSeries})`;
  const states: [number, string][] = [[FIRING, reporter], [ENDED, ended], [UNSURE, inRange(info)]];
  const state = states.map(([value, series]) => `${value} * ${ofFinding("group", series)}`).join(" or ");
  const status = `max without (severity) (${rows} * on (severity) group_left () (${severityRanks}) + on (cluster, id) group_left () (${state}))`;
  return table({
    title: spec.title,
    description: `${spec.description} The rows cover the chosen time range, and link to the evidence and the fix.`,
    height: spec.height ?? 8,
    columns: [
      { title: "Status", width: 85, expr: status, names: statuses },
      ...labels,
      { label: "page_url", title: "Page", width: 0 },
      { title: "Count", width: 60, expr: column(`${ofFinding("max", size)} or ${ofFinding("max", inRange(size))}`) },
      { title: "Since", width: 120, expr: column(`1000 * ${ofFinding("min", inRange(since))}`), unit: "dateTimeFromNow" },
    ],
    sortBy: [
      { displayName: "Status", desc: true },
      { displayName: "Since", desc: true },
    ],
  });
}
