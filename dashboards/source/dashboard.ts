// What every dashboard has: its variables, its links and its grid.

import * as grafana from "@grafana/schema";
import { knownClusters } from "./clusters.js";
import { datasource, type Tile } from "./panels.js";

const GRID_WIDTH = 24;

function labelVariable(name: string, label: string, series: string): grafana.VariableModel {
  return {
    type: "query",
    name,
    label,
    datasource,
    query: `label_values(${series}, ${name})`,
    refresh: grafana.VariableRefresh.onTimeRangeChanged,
    sort: grafana.VariableSort.alphabeticalAsc,
    multi: true,
    includeAll: true,
    // Unlike a list of the values, this also matches series that lack the label.
    allValue: ".*",
    current: { text: "All", value: "$__all" },
  };
}

const pageURL = "http://localhost:9753";

const variables: grafana.VariableModel[] = [
  { type: "datasource", name: "datasource", label: "Data source", query: "prometheus" },
  {
    ...labelVariable("cluster", "Cluster", "plumbline_ready"),
    // Also those whose Plumbline never came up.
    query: `query_result(${knownClusters('cluster!=""')})`,
    regex: '/cluster="([^"]+)"/',
  },
  labelVariable("team", "Team", 'plumbline_findings{cluster=~"$cluster"}'),
  labelVariable("namespace", "Namespace", 'plumbline_findings{cluster=~"$cluster", team=~"$team"}'),
  {
    type: "textbox",
    name: "page",
    label: "Plumbline's page",
    description:
      "Where the links lead for a cluster whose rules give no address. ${1} stands for the cluster. The default works while kubectl port-forward runs.",
    query: pageURL,
    current: { text: pageURL, value: pageURL },
  },
];

/** The tiles of a row share its width. */
function layOut(rows: Tile[][]): grafana.Panel[] {
  const panels: grafana.Panel[] = [];
  let y = 0;
  for (const row of rows) {
    const weight = (tiles: Tile[]): number => tiles.reduce((sum, tile) => sum + (tile.weight ?? 1), 0);
    const edge = (column: number): number => Math.round((GRID_WIDTH * weight(row.slice(0, column))) / weight(row));
    const h = Math.max(...row.map((tile) => tile.height));
    row.forEach(({ panel }, column) => {
      const x = edge(column);
      panels.push({ id: panels.length + 1, gridPos: { x, y, w: edge(column + 1) - x, h }, ...panel });
    });
    y += h;
  }
  return panels;
}

export function dashboard(
  name: string,
  title: string,
  description: string,
  rows: Tile[][],
  ownVariables: grafana.VariableModel[] = [],
): grafana.Dashboard {
  return {
    uid: `plumbline-${name}`,
    title: `Plumbline / ${title}`,
    description,
    tags: ["plumbline"],
    schemaVersion: 39,
    editable: true,
    graphTooltip: grafana.DashboardCursorSync.Crosshair,
    refresh: "1m",
    time: { from: "now-6h", to: "now" },
    links: [
      {
        type: "dashboards",
        title: "Plumbline",
        tags: ["plumbline"],
        asDropdown: false,
        includeVars: true,
        keepTime: true,
        targetBlank: false,
        icon: "external link",
        tooltip: "",
      },
    ],
    templating: { list: [...variables, ...ownVariables] },
    panels: layOut(rows),
  };
}
