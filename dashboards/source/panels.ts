// The kinds of panel. Their types are Grafana's own, so the compiler checks every key and value.

import * as grafana from "@grafana/schema";
import type * as Stat from "@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as Table from "@grafana/schema/dist/esm/raw/composable/table/panelcfg/x/TablePanelCfg_types.gen";
import type * as TimeSeries from "@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";

export const datasource: grafana.DataSourceRef = { type: "prometheus", uid: "${datasource}" };

/** A panel that has yet to be given its place. */
export interface Tile {
  height: number;
  panel: grafana.Panel;
}

interface Described {
  title: string;
  description: string;
}

type Override = grafana.FieldConfigSource["overrides"][number];

/** Colours, each with the value from which it applies. */
type Scale = [base: string, ...steps: [from: number, color: string][]];

export const badAboveZero = (color: string): Scale => ["green", [1, color]];

function thresholds([base, ...steps]: Scale): grafana.ThresholdsConfig {
  return {
    mode: grafana.ThresholdsMode.Absolute,
    steps: [{ value: null, color: base }, ...steps.map(([value, color]) => ({ value, color }))],
  };
}

function override(field: string, properties: Record<string, unknown>): Override {
  return {
    matcher: { id: "byName", options: field },
    properties: Object.entries(properties).map(([id, value]) => ({ id, value })),
  };
}

const refId = (index: number): string => String.fromCharCode(65 + index);

export function stat(spec: Described & { expr: string; scale?: Scale; unit?: string }): Tile {
  const panel: grafana.Panel = {
    type: "stat",
    title: spec.title,
    description: spec.description,
    datasource,
    targets: [{ refId: "A", expr: spec.expr, instant: true }],
    options: {
      colorMode: grafana.BigValueColorMode.Value,
      graphMode: grafana.BigValueGraphMode.None,
      justifyMode: grafana.BigValueJustifyMode.Auto,
      orientation: grafana.VizOrientation.Auto,
      percentChangeColorMode: grafana.PercentChangeColorMode.Standard,
      reduceOptions: { calcs: ["lastNotNull"] },
      showPercentChange: false,
      textMode: grafana.BigValueTextMode.Value,
      wideLayout: true,
    } satisfies Stat.Options,
    fieldConfig: {
      defaults: {
        unit: spec.unit ?? "short",
        thresholds: thresholds(spec.scale ?? ["text"]),
        // Silence must not look like health.
        mappings: [
          {
            type: grafana.MappingType.SpecialValue,
            options: { match: grafana.SpecialValueMatch.NullAndNan, result: { text: "Unknown", color: "orange" } },
          },
        ],
      },
      overrides: [],
    },
  };
  return { height: 4, panel };
}

export function trend(spec: Described & { unit: string; series: Record<string, string>; stacked?: boolean }): Tile {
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
      legend: {
        showLegend: true,
        displayMode: grafana.LegendDisplayMode.List,
        placement: "bottom",
        calcs: [],
      },
      tooltip: { mode: grafana.TooltipDisplayMode.Multi, sort: grafana.SortOrder.Descending },
    } satisfies TimeSeries.Options,
    fieldConfig: {
      defaults: {
        unit: spec.unit,
        min: 0,
        color: { mode: grafana.FieldColorModeId.PaletteClassic },
        custom: {
          fillOpacity: spec.stacked ? 40 : 10,
          lineInterpolation: grafana.LineInterpolation.StepAfter,
          showPoints: grafana.VisibilityMode.Never,
          stacking: { mode: spec.stacked ? grafana.StackingMode.Normal : grafana.StackingMode.None },
        } satisfies TimeSeries.FieldConfig,
      },
      overrides: [],
    },
  };
  return { height: 8, panel };
}

export interface Link {
  title: string;
  url: string;
}

export interface ValueColumn {
  title: string;
  expr: string;
  unit?: string;
  scale?: Scale;
  /** Words to show in place of numbers. */
  names?: { value: number; text: string; color: string }[];
  /** It stands before the labels. */
  leading?: boolean;
}

const coloredText: grafana.TableCellOptions = { type: grafana.TableCellDisplayMode.ColorText };

const severityColors: grafana.ValueMap = {
  type: grafana.MappingType.ValueToText,
  options: { critical: { color: "red" }, warning: { color: "orange" }, info: { color: "blue" } },
};

function valueNames(names: NonNullable<ValueColumn["names"]>): grafana.ValueMap {
  return {
    type: grafana.MappingType.ValueToText,
    options: Object.fromEntries(names.map(({ value, text, color }) => [value, { text, color }])),
  };
}

/** One row for each label set. Every query must give the same labels, or its rows will not merge. */
export function table(
  spec: Described & {
    /** Column titles, by label. */
    labels: Record<string, string>;
    values: ValueColumn[];
    /** The titles of columns that only links need. */
    hidden?: string[];
    links?: Record<string, Link>;
    sortBy: grafana.TableSortByFieldState;
  },
): Tile {
  const { values } = spec;
  const valueField = (index: number): string => (values.length > 1 ? `Value #${refId(index)}` : "Value");
  const valueColumns = (leading: boolean): string[][] =>
    values.flatMap((value, index) => (Boolean(value.leading) === leading ? [[valueField(index), value.title]] : []));
  const columns = [...valueColumns(true), ...Object.entries(spec.labels), ...valueColumns(false)];
  const overrides = [
    ...values.map(({ title, unit, scale, names }) =>
      override(title, {
        unit: unit ?? "short",
        noValue: "Unknown",
        ...(scale && { thresholds: thresholds(scale), "custom.cellOptions": coloredText }),
        ...(names && { mappings: [valueNames(names)], "custom.cellOptions": coloredText, "custom.align": "left" }),
      }),
    ),
    // Grafana 12 renamed the option.
    ...(spec.hidden ?? []).map((title) => override(title, { "custom.hidden": true, "custom.hideFrom.viz": true })),
    ...Object.entries(spec.links ?? {}).map(([title, link]) => override(title, { links: [link] })),
  ];
  if (spec.labels.severity) {
    overrides.push(override(spec.labels.severity, { mappings: [severityColors], "custom.cellOptions": coloredText }));
  }
  if (spec.labels.cause) {
    overrides.push(override(spec.labels.cause, { "custom.minWidth": 360 }));
  }
  const panel: grafana.Panel = {
    type: "table",
    title: spec.title,
    description: spec.description,
    datasource,
    targets: values.map(({ expr }, index) => ({ refId: refId(index), expr, instant: true, format: "table" })),
    transformations: [
      { id: "merge", options: {} },
      {
        id: "organize",
        options: {
          excludeByName: { Time: true },
          indexByName: Object.fromEntries(columns.map(([field], index) => [field, index])),
          renameByName: Object.fromEntries(columns),
        },
      },
    ],
    options: {
      frameIndex: 0,
      showHeader: true,
      cellHeight: grafana.TableCellHeight.Sm,
      sortBy: [spec.sortBy],
    } satisfies Table.Options,
    fieldConfig: {
      defaults: {
        noValue: "None",
        custom: {
          align: "auto",
          cellOptions: { type: grafana.TableCellDisplayMode.Auto },
          filterable: true,
          inspect: true,
          minWidth: 90,
        } satisfies Table.FieldConfig,
      },
      overrides,
    },
  };
  return { height: 9, panel };
}
