// Which clusters there are, how much Plumbline sees of each, and so whether a zero can be believed.

import { NONE_SEEN, stat, UNKNOWN, type Name, type Tile } from "./panels.js";
import { cluster, type LabelColumn, type ValueColumn } from "./table.js";

export const inCluster = 'cluster=~"$cluster"';

const replica = "cluster, job, instance";
export const ready = `plumbline_ready{${inCluster}}`;
const settled = `plumbline_settled{${inCluster}}`;
const sufficient = `plumbline_coverage_sufficient{${inCluster}}`;

/** 1 for each cluster that had a replica within a day, or should have one. */
export function knownClusters(matcher = inCluster): string {
  const signs = [
    // Series that have since been given a cluster's name are no cluster that died.
    `(last_over_time(plumbline_ready{${matcher}}[1d]) unless on (cluster) group(plumbline_ready{${matcher}, cluster!=""}))`,
    `up{${matcher}, job=~".*plumbline.*"}`,
    `ALERTS{${matcher}, alertname="PlumblineDown"}`,
    `up{${matcher}, cluster!="", job=~"apiserver|kubernetes-apiservers"}`,
  ];
  return `group by (cluster) (${signs.join(" or ")})`;
}

/** 1 for each cluster, with the labels that its series has now, or else had within the range. */
export function latest(series: string, labels: string, range: string): string {
  const by = `by (cluster, ${labels})`;
  return `group ${by} (topk by (cluster) (1, max ${by} (2 * ${series} or last_over_time(${series}[${range}]))))`;
}

const down: Name = { value: 0, text: "Plumbline down", color: "red" };
const cutOff: Name = { value: 1, text: "API server down", color: "red" };
const notReady: Name = { value: 2, text: "Not ready", color: "red" };
const blind: Name = { value: 3, text: "Partly blind", color: "red" };
const settling: Name = { value: 4, text: "Settling", color: UNKNOWN };
const watched: Name = { value: 5, text: "Watched", color: "green" };
const names = [down, cutOff, notReady, blind, settling, watched];

/** A replica is in the first of these that applies. */
const replicaStates: [Name, string][] = [
  [cutOff, `plumbline_outage{${inCluster}, scope="api-server"} == 1`],
  [notReady, `${ready} == 0`],
  [blind, `${sufficient} == 0`],
  [settling, `${settled} == 0`],
  [watched, ready],
];
const ofReplicas = replicaStates.map(([{ value }, expr]) => `${value} * group by (${replica}) (${expr})`);

/** By cluster, as the replica that sees most has it. */
const state = `(max by (cluster) (${ofReplicas.join(" or ")}) or ${down.value} * ${knownClusters()})`;

/**
 * A count in total, or by cluster. Zero takes a settled replica that sees enough, in every cluster
 * that is counted; `provided` can ask more of it. Otherwise it is NONE_SEEN, or with no ready
 * replica there is no value.
 */
export function count(expr: string, by: "" | "cluster" = "", provided = ""): string {
  const certain = `${settled} * ${sufficient} == 1 ${provided}`.trim();
  const zero = `min by (${by}) (0 * group by (cluster) (${certain}) or ${NONE_SEEN} * ${knownClusters()})`;
  return `(${expr}) > 0 or (${zero} and on (${by}) ${ready} == 1)`;
}

/** For a table of clusters, in which a column with no value at all would disappear. */
export const orUnknown = (expr: string): string => `${expr} or NaN * ${knownClusters()}`;

/** The gaps that PlumblineBlind is about. It leaves out single objects, and custom resources that nothing needs. */
const neededGaps = `plumbline_coverage_gap_info{${inCluster}, blinding="true", reason!~"forbidden|undecodable"} or plumbline_grant_needed{${inCluster}}`;

/** By cluster, as the replica that sees most has it. */
export const blindSpots = `min by (cluster) ((count by (${replica}) (group by (${replica}, resource) (${neededGaps})) or max by (${replica}) (1 - ${sufficient})) and on (${replica}) ${ready} == 1)`;

/** For each gap, 1 if it needs closing and 0 if not. */
export function gaps(): string {
  const all = `group by (cluster, resource, reason) (plumbline_coverage_gap_info{${inCluster}})`;
  return `(${all} and on (cluster, resource) (${neededGaps}) and on (cluster) ${blindSpots} > 0) or 0 * ${all}`;
}

export const stateColumn: ValueColumn = { title: "State", width: 130, expr: state, names };

/**
 * The cluster, with a link that narrows the dashboard to it and keeps the time range. Grafana undoes
 * percent-encoding when it sanitises a link, so a name that would need it links to all clusters.
 */
export function clusterColumns(dashboard: string, ...ownVariables: string[]): LabelColumn[] {
  const kept = ["datasource", "page", ...ownVariables].map((name) => `\${${name}:queryparam}`);
  const query = ["${__url_time_range}", ...kept, "${__data.fields.Choice:raw}"].join("&");
  const choose = (expr: string, value: string, pattern: string): string =>
    `label_replace(${expr}, "choice", "var-cluster=${value}", "cluster", "${pattern}")`;
  return [
    { ...cluster, grows: true, link: { title: "Show only this cluster", url: `/d/plumbline-${dashboard}?${query}` } },
    { label: "choice", title: "Choice", width: 0, add: (expr) => choose(choose(expr, "All", "(?s).*"), "$1", "([a-zA-Z0-9_.:/@-]*)") },
  ];
}

function worstClusters(): string {
  const caption = (expr: string, text: string, pattern: string): string =>
    `label_replace(${expr}, "caption", "${text}", "cluster", "${pattern}")`;
  const named = caption(`bottomk(3, ${state} < ${watched.value})`, "$1", "(.+)");
  const shortened = caption(caption(named, "$1…$2", "(.{12}).{2,}(.{10})"), "Cluster without a name", "");
  return `${shortened} or on () ${caption(`min(${state})`, "Every chosen cluster", "")}`;
}

/** For the top of every dashboard: what lies below means little unless every cluster is watched. */
export const coverage: Tile[] = [
  {
    ...stat({
      title: "Coverage",
      description: "The three clusters of which Plumbline sees least, unless it sees them all. The overview lists every cluster.",
      expr: worstClusters(),
      legend: "{{caption}}",
      // A block of green would say that all is well, above a critical finding.
      names: names.map((name) => (name === watched ? { ...name, color: "transparent" } : name)),
    }),
    weight: 3,
  },
  stat({
    title: "Unwatched clusters",
    description:
      "Clusters whose API server does not answer, or with no ready replica: it has stopped within the last day, never came up, or is not installed.",
    expr: `sum(${state} <= bool ${notReady.value})`,
    alarm: "red",
  }),
  stat({
    title: "Blind spots",
    description: "Resources and sources that are needed, and that no replica can read. The overview lists them under Not seen.",
    expr: count(`sum(${blindSpots})`),
    alarm: "red",
  }),
];
