import { blindSpots, clusterColumns, count, gaps, inCluster, knownClusters, orUnknown, ready, stateColumn } from "./clusters.js";
import { dashboard } from "./dashboard.js";
import { caveats, findingCount, findings, findingTable, findingTrend } from "./findings.js";
import { stat, trend } from "./panels.js";
import { check, cluster, namespace, table, team } from "./table.js";

const everyCheck = 'check!=""';
const [critical, warning, info] = ["critical", "warning", "info"].map((severity) => `severity="${severity}"`);
const ofPlumbline = (expr: string): string => `${expr} and on (cluster, job, instance) ${ready}`;
const ofCluster = (expr: string): string => orUnknown(count(expr, "cluster"));
const perReplica = "{{cluster}} {{instance}}";

const headline = [
  findingCount({ title: "Critical", description: "Findings that put data or a whole cluster at risk.", matchers: critical, alarm: "red" }),
  findingCount({ title: "Warning", description: "Findings that someone should fix.", matchers: warning, alarm: "orange" }),
  findingCount({ title: "Info", description: "Findings that do not alert.", matchers: info, alarm: "blue" }),
  stat({
    title: "Ignored",
    description: "Findings that a rule or an annotation hides, in all namespaces. Plumbline's page lists them.",
    expr: count(`sum(max by (cluster, job, check) (plumbline_ignored_findings{${inCluster}}))`),
  }),
];

const clusters = table({
  title: "Clusters",
  description: "Whether Plumbline can see each cluster, and whether anything is wrong in it. Replicas are those that are ready.",
  height: 6,
  columns: [
    ...clusterColumns("overview"),
    stateColumn,
    { title: "Critical", width: 85, expr: ofCluster(findings(critical, "cluster")), alarm: "red" },
    { title: "Warning", width: 80, expr: ofCluster(findings(warning, "cluster")), alarm: "orange" },
    { title: "Blind spots", width: 90, expr: ofCluster(blindSpots), alarm: "red" },
    { title: "Replicas", width: 75, expr: `sum by (cluster) (${ready}) or 0 * ${knownClusters()}` },
    { title: "Objects", width: 80, expr: orUnknown(`sum by (cluster) (max by (cluster, resource) (plumbline_objects{${inCluster}}))`) },
  ],
  sortBy: [{ displayName: "State" }, { displayName: "Critical", desc: true }],
});

const places = table({
  title: "Where",
  description: "Exact counts of the findings that alert.",
  height: 6,
  columns: [
    cluster,
    team,
    { ...namespace, grows: true },
    check,
    { title: "Count", width: 75, expr: `${findings('severity!="info"', "team, namespace, cluster, check")} > 0` },
  ],
  sortBy: [{ displayName: "Count", desc: true }],
});

const notSeen = table({
  title: "Not seen",
  description:
    "A gap that is not needed is a custom resource that nothing points to, a single object, something left out on purpose, or a source that is not set up.",
  height: 7,
  columns: [
    {
      title: "Needed",
      width: 90,
      expr: gaps(),
      names: [
        { value: 1, text: "yes", color: "red" },
        { value: 0, text: "no", color: "text" },
      ],
    },
    cluster,
    { label: "resource", title: "Resource", width: 280, grows: true, hasLongWords: true },
    { label: "reason", title: "Reason", width: 110 },
  ],
  sortBy: [{ displayName: "Needed", desc: true }],
});

const upkeep = [
  stat({
    title: "Stale findings",
    description: "Findings that can neither end nor be confirmed, because their evidence cannot be read.",
    expr: count(`sum(min by (cluster, job) (plumbline_stale_findings{${inCluster}}))`),
    alarm: "orange",
  }),
  stat({
    title: "Suspicions",
    description: "Possible faults that wait for their settle time. Most pass by themselves.",
    expr: count(`sum(max by (cluster, job) (plumbline_suspicions{${inCluster}}))`),
  }),
  stat({
    title: "Rejected configs",
    description: "Replicas that could not load a changed config file and run with the old one. Their logs say why.",
    expr: count(`sum(1 - plumbline_config_valid{${inCluster}})`),
    alarm: "red",
  }),
];

const rate = (metric: string, matchers = inCluster): string => `rate(${metric}{${matchers}}[$__rate_interval])`;

const cost = [
  trend({
    title: "Memory",
    description: "Each replica's resident memory.",
    unit: "bytes",
    series: { [perReplica]: ofPlumbline(`process_resident_memory_bytes{${inCluster}}`) },
  }),
  trend({
    title: "CPU",
    description: "Each replica's use of one core, over ten minutes: the counter has only whole seconds.",
    unit: "percentunit",
    series: { [perReplica]: ofPlumbline(`rate(process_cpu_seconds_total{${inCluster}}[10m])`) },
  }),
  trend({
    title: "API requests",
    description: "Plumbline's requests to the API server, by the status of the answer.",
    unit: "reqps",
    series: { "{{code}}": `sum by (code) (${rate("plumbline_api_requests_total")})` },
    colors: { 403: "purple", 429: "yellow", 500: "orange", 503: "dark-orange", none: "light-orange" },
  }),
  trend({
    title: "Watch restarts and drops",
    description:
      "Watches that had to be opened again, and items that a bound or a decoder left out. A list that fails, such as that of a forbidden resource, is under API requests.",
    unit: "ops",
    series: {
      "watch restarts": `sum(${rate("plumbline_watch_restarts_total", `${inCluster}, reason!="list-failed"`)})`,
      drops: `sum(${rate("plumbline_dropped_total")}) or 0 * max(${ready})`,
    },
    colors: { drops: "orange" },
  }),
];

export const overview = dashboard("overview", "Overview", "Is anything wrong, where, and can Plumbline see?", [
  caveats(everyCheck),
  headline,
  [{ ...clusters, weight: 13 }, { ...places, weight: 11 }],
  [findingTable({ title: "Findings", description: "The findings of every check.", matchers: everyCheck, height: 11 })],
  [findingTrend(everyCheck, "check", "Findings by check"), notSeen],
  upkeep,
  cost,
]);
