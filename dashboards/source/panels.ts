// The kinds of panel. Their types are Grafana's own, so the compiler checks every key and value.

import * as grafana from "@grafana/schema";
import type * as Stat from "@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as TimeSeries from "@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";

export const datasource: grafana.DataSourceRef = { type: "prometheus", uid: "${datasource}" };

/** A panel that has yet to be given its place. */
export interface Tile {
  height: number;
  /** Its share of the row's width. The default is 1. */
  weight?: number;
  panel: grafana.Panel;
}

export interface Described {
  title: string;
  description: string;
}

export const UNKNOWN = "gray";
/** The value of a count that is zero only as far as Plumbline can see. */
export const NONE_SEEN = -1;

/** Words to show in place of a number. */
export interface Name {
  value: number;
  text: string;
  color: string;
}

/** How numbers look. */
export interface Look {
  /** The colour of a count above zero. Zero is then green. */
  alarm?: string;
  names?: Name[];
  unit?: string;
}

export function fieldConfig({ alarm, names, unit = "short" }: Look): grafana.FieldConfig {
  const counts = alarm ? [{ value: 0, color: "green" }, { value: 1, color: alarm }] : [{ value: 0, color: "text" }];
  const words = names ?? [{ value: NONE_SEEN, text: "0 seen", color: UNKNOWN }];
  return {
    unit,
    // Grafana gives a missing value the colour of the lowest step.
    thresholds: { mode: grafana.ThresholdsMode.Absolute, steps: [{ value: null, color: UNKNOWN }, ...counts] },
    mappings: [
      {
        type: grafana.MappingType.ValueToText,
        options: Object.fromEntries(words.map(({ value, text, color }) => [value, { text, color }])),
      },
      {
        type: grafana.MappingType.SpecialValue,
        options: { match: grafana.SpecialValueMatch.NullAndNan, result: { text: "Unknown", color: UNKNOWN } },
      },
    ],
  };
}

type Override = grafana.FieldConfigSource["overrides"][number];

export function override(field: string, properties: object, matcher: "byName" | "byRegexp" = "byName"): Override {
  return {
    matcher: { id: matcher, options: field },
    properties: Object.entries(properties).map(([id, value]) => ({ id, value })),
  };
}

export const refId = (index: number): string => String.fromCharCode(65 + index);

/** One number, or with a `legend` a block of colour for each series. */
export function stat(spec: Described & Look & { expr: string; legend?: string }): Tile {
  const { legend } = spec;
  const panel: grafana.Panel = {
    type: "stat",
    title: spec.title,
    description: spec.description,
    datasource,
    targets: [{ refId: "A", expr: spec.expr, instant: true, legendFormat: legend }],
    options: {
      colorMode: legend ? grafana.BigValueColorMode.BackgroundSolid : grafana.BigValueColorMode.Value,
      graphMode: grafana.BigValueGraphMode.None,
      justifyMode: grafana.BigValueJustifyMode.Center,
      orientation: grafana.VizOrientation.Vertical,
      percentChangeColorMode: grafana.PercentChangeColorMode.Standard,
      reduceOptions: { calcs: ["lastNotNull"] },
      showPercentChange: false,
      text: legend ? { titleSize: 14, valueSize: 18 } : { valueSize: 32 },
      textMode: legend ? grafana.BigValueTextMode.ValueAndName : grafana.BigValueTextMode.Value,
      wideLayout: false,
    } satisfies Stat.Options,
    fieldConfig: { defaults: fieldConfig(spec), overrides: [] },
  };
  return { height: 3, panel };
}

const plainLegend: grafana.VizLegendOptions = {
  showLegend: true,
  displayMode: grafana.LegendDisplayMode.List,
  placement: "bottom",
  calcs: [],
};
const rankedLegend: grafana.VizLegendOptions = {
  showLegend: true,
  displayMode: grafana.LegendDisplayMode.Table,
  placement: "right",
  calcs: ["mean", "max"],
  sortBy: "Max",
  sortDesc: true,
};

// Grafana's palettes have red and green, which have a meaning here. So the length of a series' name
// picks its hue, and series of one hue get different shades.
const hues = ["blue", "purple", "yellow", "#3CC8C8", "#E884C4", "#A2785C"];
const huesByName = hues.map((fixedColor, rest) =>
  override(`/^(.{${hues.length}})*.{${rest}}$/`, { color: { mode: grafana.FieldColorModeId.Shades, fixedColor } }, "byRegexp"),
);

export function trend(
  spec: Described & {
    unit: string;
    /** Queries, by their legend. */
    series: Record<string, string>;
    stacked?: boolean;
    /** The legend is a table beside the graph, with the highest peak first. */
    ranked?: boolean;
    /** By the name in the legend. Other series are then blue. */
    colors?: Record<string, string>;
  },
): Tile {
  const panel: grafana.Panel = {
    type: "timeseries",
    title: spec.title,
    description: spec.description,
    datasource,
    targets: Object.entries(spec.series).map(([legendFormat, expr], index) => ({
      refId: refId(index),
      expr,
      range: true,
      legendFormat,
    })),
    options: {
      legend: spec.ranked ? rankedLegend : plainLegend,
      tooltip: { mode: grafana.TooltipDisplayMode.Multi, sort: grafana.SortOrder.Descending },
    } satisfies TimeSeries.Options,
    fieldConfig: {
      defaults: {
        unit: spec.unit,
        min: 0,
        decimals: spec.unit === "short" ? 0 : undefined,
        noValue: "Nothing reported",
        color: { mode: grafana.FieldColorModeId.Shades, fixedColor: "blue" },
        custom: {
          // Otherwise a line at zero has an axis up to 100.
          axisSoftMax: spec.unit === "percentunit" ? 0.01 : 1,
          fillOpacity: spec.stacked ? 40 : 10,
          lineInterpolation: grafana.LineInterpolation.StepAfter,
          showPoints: grafana.VisibilityMode.Never,
          stacking: { mode: spec.stacked ? grafana.StackingMode.Normal : grafana.StackingMode.None },
        } satisfies TimeSeries.FieldConfig,
      },
      overrides: spec.colors
        ? Object.entries(spec.colors).map(([name, fixedColor]) => override(name, { color: { mode: grafana.FieldColorModeId.Fixed, fixedColor } }))
        : huesByName,
    },
  };
  return { height: 7, panel };
}
