// Which cluster and which team block release 1.N, for any N.

import type * as grafana from "@grafana/schema";
import { inCluster, ofTeam, orZero } from "./findings.js";
import { badAboveZero, table, type Tile } from "./panels.js";

const everyRelease = "99";

export const release: grafana.VariableModel = {
  type: "textbox",
  name: "minor",
  label: "Ready for 1.",
  description: `The N of release 1.N, such as 36. ${everyRelease} shows every planned removal.`,
  query: everyRelease,
  current: { text: everyRelease, value: everyRelease },
};

/** PromQL cannot order labels, so a second metric has each release as a number. */
function blockers(by: string): string {
  const uses = `plumbline_removed_api_uses{${ofTeam}}`;
  const due = `plumbline_removed_api_release_minor{${inCluster}} <= $minor`;
  return `max by (${by}) (sum by (${by}, job, instance) (${uses} and on (removed_in) ${due}))`;
}

const uses = (expr: string) => ({
  values: [{ title: "Uses", expr, scale: badAboveZero("red") }],
  sortBy: { displayName: "Uses", desc: true },
});

export const blockerRow: Tile[] = [
  table({
    title: "Clusters that block 1.$minor",
    description: "Clients and field managers that break on that release or before it, whatever each cluster's target is.",
    labels: { cluster: "Cluster" },
    ...uses(orZero(blockers("cluster"), "cluster")),
  }),
  table({
    title: "Teams that block 1.$minor",
    description: "The same by team, namespace and API. The findings below name each client and manager.",
    labels: { cluster: "Cluster", team: "Team", namespace: "Namespace", api: "API", removed_in: "Removed in" },
    ...uses(blockers("cluster, team, namespace, api, removed_in")),
  }),
];
