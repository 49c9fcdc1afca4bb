// Who calls an API that is being removed, and which cluster and team block release 1.N, for any N.

import * as grafana from "@grafana/schema";
import { clusterColumns, count, inCluster, knownClusters, latest, orUnknown, stateColumn } from "./clusters.js";
import { dashboard } from "./dashboard.js";
import { caveats, checkRuns, findingCount, findings, findingTable, findingTrend, ofTeam } from "./findings.js";
import { datasource, stat } from "./panels.js";
import { cluster, namespace, table, team } from "./table.js";
import { checksOn } from "./topics.js";

const removed = checksOn("upgrade");
const blocking = `${removed}, severity!="info"`;
const releases = `plumbline_kubernetes_info{${inCluster}}`;
const removals = `plumbline_removed_api_release_minor{${inCluster}}`;
const withoutEvidence = `plumbline_coverage_gap_info{${inCluster}, resource="api-use"}`;
const provided = `${checkRuns(removed)} unless on (cluster, job, instance) ${withoutEvidence}`;

/** With no value of its own, Grafana opens on the first option: the target that most clusters have. */
const release: grafana.VariableModel = {
  type: "query",
  name: "minor",
  label: "Ready for 1.",
  description: "The N of release 1.N. The list has the clusters' targets, and each release that removes an API in use. Type any other.",
  datasource,
  query: `query_result(sort(-count by (target) (${latest(releases, "target", "1d")}) or max by (removed_in) (${removals})))`,
  regex: '/"1\\.(\\d+)/',
  refresh: grafana.VariableRefresh.onDashboardLoad,
  sort: grafana.VariableSort.disabled,
  allowCustomValue: true,
};

/** PromQL cannot order labels, so a second metric has each release as a number. With no cluster, $minor is empty. */
function blockers(by: string): string {
  const uses = `plumbline_removed_api_uses{${ofTeam}} and on (removed_in) ${removals} <= ($minor + 0)`;
  return `max by (${by}) (sum by (${by}, job, instance) (${uses}))`;
}

const withRelease = (expr: string): string =>
  `(${latest(releases, "version, target", "1d")} or on (cluster) ${knownClusters()}) * on (cluster) group_left () (${expr})`;
const ofCluster = (expr: string): string => withRelease(orUnknown(count(expr, "cluster", provided)));

const counts = [
  findingCount({
    title: "Will break",
    description: "Callers of an API that the cluster's target release no longer serves.",
    matchers: blocking,
    alarm: "red",
    provided,
  }),
  findingCount({
    title: "For later",
    description: "Later removals, deprecations, stored versions, and clients that only follow discovery.",
    matchers: `${removed}, severity="info"`,
    alarm: "blue",
    provided,
  }),
  stat({
    title: "Clusters without evidence",
    description: "Clusters with no APIRequestCounts, audit log or server metrics. There, clients that only read go unseen.",
    expr: count(`count(group by (cluster) (${withoutEvidence}))`),
    alarm: "orange",
  }),
];

const clusters = table({
  title: "Blockers of 1.$minor by cluster",
  description:
    "Blockers are the clients and field managers that break on the chosen release or before it. Will break counts the findings for the cluster's own target.",
  height: 7,
  columns: [
    ...clusterColumns("upgrade", "minor"),
    { ...stateColumn, expr: withRelease(stateColumn.expr) },
    { label: "version", title: "Release", width: 90 },
    { label: "target", title: "Target", width: 80 },
    { title: "Will break", width: 85, expr: ofCluster(findings(blocking, "cluster")), alarm: "red" },
    { title: "Blockers", width: 95, expr: ofCluster(blockers("cluster")), alarm: "orange" },
  ],
  sortBy: [{ displayName: "State" }, { displayName: "Blockers", desc: true }],
});

const teams = table({
  title: "Blockers of 1.$minor by team",
  description: "The blockers by team, namespace and API. The findings below name each client and manager.",
  height: 6,
  columns: [
    { ...cluster, width: 170 },
    { ...team, width: 170 },
    { ...namespace, width: 240 },
    { label: "api", title: "API", width: 430, grows: true },
    { label: "removed_in", title: "Removed in", width: 120 },
    { title: "Blockers", width: 95, expr: blockers("cluster, team, namespace, api, removed_in"), alarm: "orange" },
  ],
  sortBy: [{ displayName: "Blockers", desc: true }],
});

const calls = findingTable({
  title: "Calls to APIs that are being removed",
  description: "The cause names the caller or the field manager, where a source gives it.",
  matchers: removed,
  subject: [
    { ...namespace, title: "Used in" },
    { label: "name", title: "API", width: 360 },
  ],
});

export const upgrade = dashboard(
  "upgrade",
  "Upgrade readiness",
  "Who still calls an API that a coming release removes.",
  [caveats(removed), counts, [{ ...clusters, weight: 13 }, { ...findingTrend(removed, "severity", "Callers over time"), weight: 11 }], [teams], [calls]],
  [release],
);
