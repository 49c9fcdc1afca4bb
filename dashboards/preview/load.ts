// Runs a dashboard's queries, and then Grafana's own transformations, overrides and display processor.

import * as data from "@grafana/data";
import type * as schema from "@grafana/schema";
import { lastValueFrom } from "rxjs";
import { Prometheus, type Target } from "./prometheus";
import { inQuery, inText, type Scope, type Variable } from "./variables";

/** What somebody asks Grafana for. */
export interface Visit {
  prometheus: string;
  dashboard: schema.Dashboard;
  /** The values that were chosen. The other variables have their defaults. */
  variables: Record<string, string[]>;
  /** The start of the time range, such as `now-5m`. It ends now. */
  from: string;
  windowWidth: number;
}

export interface Box {
  left: number;
  top: number;
  width: number;
  height: number;
}

export interface Panel {
  model: schema.Panel;
  title: string;
  box: Box;
  frames: data.DataFrame[];
  /** The numbers of a stat panel. */
  values: data.FieldDisplay[];
  /** What a table or a graph says if it has nothing to show. */
  empty?: string;
}

export interface Loaded {
  variables: Record<string, Variable>;
  timeRange: data.TimeRange;
  panels: Panel[];
}

export const theme = data.createTheme();
export const timeZone = "utc";
export const PAGE_MARGIN = 16;
const [GRID_COLUMNS, GRID_ROW, GRID_GAP] = [24, 30, 8];

// Grafana's application fills these registries. Its packages leave them empty.
data.standardTransformersRegistry.setInit(() =>
  [...new Set<data.DataTransformerInfo>(Object.values(data.standardTransformers))].map((transformer) => ({
    id: transformer.id,
    name: transformer.name,
    transformation: async () => transformer,
    editor: () => null,
    imageDark: "",
    imageLight: "",
  })),
);

const standardOptions = ["unit", "min", "decimals", "noValue", "color", "thresholds", "mappings", "links"];
const customOptions: Record<string, string[]> = {
  stat: [],
  table: ["align", "cellOptions", "filterable", "hidden", "hideFrom.viz", "inspect", "minWidth", "width", "wrapText"],
  timeseries: ["axisSoftMax", "drawStyle", "fillOpacity", "lineInterpolation", "lineWidth", "showPoints", "stacking"],
};

function optionsOf(panelType: string): data.FieldConfigOptionsRegistry {
  const option = (path: string, isCustom: boolean): data.FieldConfigPropertyItem => ({
    id: isCustom ? `custom.${path}` : path,
    name: path,
    path,
    isCustom,
    editor: () => null,
    override: () => null,
    process: data.identityOverrideProcessor,
    shouldApply: (field) => field.type !== data.FieldType.time,
  });
  return new data.FieldConfigOptionsRegistry(() => [
    ...standardOptions.map((path) => option(path, false)),
    ...customOptions[panelType].map((path) => option(path, true)),
  ]);
}

function place({ x, y, w, h }: schema.GridPos, windowWidth: number): Box {
  const column = (windowWidth - 2 * PAGE_MARGIN + GRID_GAP) / GRID_COLUMNS;
  const row = GRID_ROW + GRID_GAP;
  return { left: PAGE_MARGIN + x * column, top: y * row, width: Math.floor(w * column - GRID_GAP), height: h * row - GRID_GAP };
}

async function loadVariable(model: schema.VariableModel, scope: Scope, prometheus: Prometheus, chosen?: string[]): Promise<Variable> {
  let options = model.type === "datasource" ? ["Prometheus"] : [];
  if (model.type === "query") {
    const regex = data.stringToJsRegex(model.regex ?? "/(.*)/");
    const found = await prometheus.options(inQuery(scope, String(model.query)));
    options = [...new Set(found.flatMap((text) => text.match(regex)?.[1] ?? []))];
    if (model.sort) options.sort();
  }
  const values = chosen ?? [model.current?.value ?? options[0] ?? ""].flat();
  return { values, options, allValue: model.allValue };
}

async function loadPanel(model: schema.Panel, scope: Scope, prometheus: Prometheus, windowWidth: number): Promise<Panel> {
  const replaceVariables: data.InterpolateFunction = (text, scoped, format) => inText(scope, text, scoped, format as string | undefined);
  const fieldConfig = model.fieldConfig as data.FieldConfigSource;
  const fieldConfigRegistry = optionsOf(model.type);
  const transformations = (model.transformations ?? []) as data.DataTransformerConfig[];
  // Grafana would skip what it does not know. These throw.
  transformations.forEach(({ id }) => data.standardTransformersRegistry.get(id));
  fieldConfig.overrides.forEach(({ properties }) => properties.forEach(({ id }) => fieldConfigRegistry.get(id)));

  const targets = (model.targets as unknown as Target[]).map((target) => ({ ...target, expr: inQuery(scope, target.expr) }));
  const answers = await prometheus.frames(targets);
  const transformed = await lastValueFrom(data.transformDataFrame(transformations, answers, { interpolate: replaceVariables }));
  const shared = { fieldConfig, replaceVariables, theme, timeZone };
  const frames = data.applyFieldOverrides({ ...shared, data: transformed, fieldConfigRegistry });
  data.cacheFieldDisplayNames(frames);
  const reduceOptions = model.options?.reduceOptions as data.ReduceDataOptions | undefined;
  const isEmpty = !reduceOptions && frames.every((frame) => frame.length === 0);
  return {
    model,
    title: replaceVariables(model.title ?? ""),
    box: place(model.gridPos as schema.GridPos, windowWidth),
    frames,
    values: reduceOptions ? data.getFieldDisplayValues({ ...shared, data: frames, reduceOptions }) : [],
    empty: isEmpty ? (fieldConfig.defaults.noValue ?? "No data") : undefined,
  };
}

export async function load(visit: Visit): Promise<Loaded> {
  const { dashboard, from } = visit;
  const timeRange = data.rangeUtil.convertRawToRange({ from, to: "now" }, timeZone);
  const prometheus = new Prometheus(visit.prometheus, timeRange);
  const scope: Scope = { variables: {}, builtIn: { ...prometheus.builtIn(), __url_time_range: `from=${from}&to=now` } };
  for (const model of dashboard.templating?.list ?? []) {
    scope.variables[model.name] = await loadVariable(model, scope, prometheus, visit.variables[model.name]);
  }
  // One after the other, so that no panel misses a scrape that the one before it has seen.
  const panels: Panel[] = [];
  for (const model of dashboard.panels as schema.Panel[]) {
    panels.push(await loadPanel(model, scope, prometheus, visit.windowWidth));
  }
  return { variables: scope.variables, timeRange, panels };
}
