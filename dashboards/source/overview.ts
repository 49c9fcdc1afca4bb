import { dashboard } from "./dashboard.js";
import { blindSpots, findingCount, findings, findingTable, findingTrend, inCluster, knownClusters, ofTeam, orZero, unseen } from "./findings.js";
import { badAboveZero, stat, table, trend } from "./panels.js";

const everyCheck = 'check!=""';
const ready = `plumbline_ready{${inCluster}}`;
const readyReplicas = `sum by (cluster) (${ready}) or 0 * ${knownClusters(inCluster)}`;
const ofPlumbline = (expr: string): string => `${expr} and on (cluster, job, instance) ${ready}`;
const perReplica = "{{cluster}} {{instance}}";

const headline = [
  findingCount("Critical", "Findings that put data or a whole cluster at risk.", 'severity="critical"', "red"),
  findingCount("Warning", "Findings that someone should fix.", 'severity="warning"'),
  findingCount("Info", "Findings that do not alert.", 'severity="info"', "blue"),
  stat({
    title: "Ignored",
    description: "Findings that a rule or an annotation hides, in all namespaces. Plumbline's page lists them.",
    expr: `sum(max by (cluster, job, check) (plumbline_ignored_findings{${inCluster}}))`,
  }),
  unseen,
  stat({
    title: "Unwatched clusters",
    description: "Clusters with no ready replica: it has stopped within the last day, never came up, or is not installed.",
    expr: `sum((${readyReplicas}) == bool 0)`,
    scale: badAboveZero("red"),
  }),
];

const clusters = table({
  title: "Clusters",
  description: "Whether anything is wrong in each cluster, and whether Plumbline can see it.",
  labels: { cluster: "Cluster" },
  values: [
    { title: "Critical", expr: orZero(findings('severity="critical"', "cluster"), "cluster"), scale: badAboveZero("red") },
    { title: "Warning", expr: orZero(findings('severity="warning"', "cluster"), "cluster"), scale: badAboveZero("orange") },
    { title: "Blind spots", expr: blindSpots(), scale: badAboveZero("red") },
    { title: "Ready replicas", expr: readyReplicas, scale: ["red", [1, "green"]] },
    { title: "Objects", expr: `sum by (cluster) (max by (cluster, resource) (plumbline_objects{${inCluster}}))` },
  ],
  links: {
    Cluster: {
      title: "Show only this cluster",
      url: "/d/plumbline-overview?${datasource:queryparam}&${page:queryparam}&var-cluster=${__value.raw}",
    },
  },
  sortBy: { displayName: "Critical", desc: true },
});

const places = table({
  title: "Where",
  description: "Exact counts of the findings that alert.",
  labels: { team: "Team", namespace: "Namespace", cluster: "Cluster", check: "Check" },
  values: [{ title: "Findings", expr: `${findings('severity!="info"', "team, namespace, cluster, check")} > 0` }],
  sortBy: { displayName: "Findings", desc: true },
});

const gaps = table({
  title: "Not seen",
  description: "Blinding gaps need fixing. The others are left out on purpose, or have no source.",
  labels: { cluster: "Cluster", resource: "Resource", reason: "Reason", blinding: "Blinding" },
  values: [{ title: "Replicas", expr: `count by (cluster, resource, reason, blinding) (plumbline_coverage_gap_info{${inCluster}})` }],
  sortBy: { displayName: "Blinding", desc: true },
});

const caveats = [
  stat({
    title: "Not in the tables",
    description: "Findings beyond limits.findingSeries. They are counted and they alert, but have no row.",
    expr: orZero(`sum(max by (cluster, job) (sum by (cluster, job, instance) (plumbline_findings_omitted{${ofTeam}})))`),
    scale: badAboveZero("orange"),
  }),
  stat({
    title: "Stale findings",
    description: "Findings that can neither end nor be confirmed, because their evidence cannot be read.",
    expr: `sum(min by (cluster, job) (plumbline_stale_findings{${inCluster}}))`,
    scale: badAboveZero("orange"),
  }),
  stat({
    title: "Suspicions",
    description: "Possible faults that wait for their settle time. Most pass by themselves.",
    expr: `sum(max by (cluster, job) (plumbline_suspicions{${inCluster}}))`,
  }),
  stat({
    title: "Rejected configs",
    description: "Replicas that could not load a changed config file and run with the old one. Their logs say why.",
    expr: `sum(1 - plumbline_config_valid{${inCluster}})`,
    scale: badAboveZero("red"),
  }),
];

const rate = (metric: string): string => `rate(${metric}{${inCluster}}[$__rate_interval])`;

const cost = [
  trend({
    title: "Memory",
    description: "Each replica's resident memory.",
    unit: "bytes",
    series: { [perReplica]: ofPlumbline(`process_resident_memory_bytes{${inCluster}}`) },
  }),
  trend({
    title: "CPU",
    description: "Each replica's use of one core.",
    unit: "percentunit",
    series: { [perReplica]: ofPlumbline(rate("process_cpu_seconds_total")) },
  }),
  trend({
    title: "API requests",
    description: "Plumbline's requests to the API server, by the status of the answer.",
    unit: "reqps",
    series: { "{{code}}": `sum by (code) (${rate("plumbline_api_requests_total")})` },
  }),
  trend({
    title: "Watch restarts and drops",
    description: "Watches that had to be opened again, and items that a bound or a decoder left out.",
    unit: "ops",
    series: {
      "watch restarts": orZero(`sum(${rate("plumbline_watch_restarts_total")})`),
      drops: orZero(`sum(${rate("plumbline_dropped_total")})`),
    },
  }),
];

export const overview = dashboard("overview", "Overview", "Is anything wrong, where, and can Plumbline see?", [
  headline,
  [clusters, places],
  [findingTable({ title: "Findings", description: "The findings of every check.", matchers: everyCheck })],
  [findingTrend(everyCheck, "check", "Findings by check"), gaps],
  caveats,
  cost,
]);
