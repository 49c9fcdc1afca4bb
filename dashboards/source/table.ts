// The table panel. Widths are in pixels, and each table's must fit a window of 1,280.

import * as grafana from "@grafana/schema";
import type * as Table from "@grafana/schema/dist/esm/raw/composable/table/panelcfg/x/TablePanelCfg_types.gen";
import { datasource, fieldConfig, override, refId, type Described, type Look, type Tile } from "./panels.js";

const CELL_PADDING = 13;
const LETTER_WIDTH = 7.4;
const LINE_HEIGHT = 22;
const MAX_LINES = 4;

interface Placed {
  title: string;
  /** 0 hides a column that only links need. */
  width: number;
}

export interface LabelColumn extends Placed {
  label: string;
  /** It takes an equal share of the room that is left, but at least its width. */
  grows?: boolean;
  /** Such as the names of APIs and service accounts. */
  hasLongWords?: boolean;
  link?: { title: string; url: string };
  /** Gives a query this label, if it is not one of the series' own. */
  add?: (expr: string) => string;
}

export interface ValueColumn extends Placed, Look {
  expr: string;
}

export const cluster: LabelColumn = { label: "cluster", title: "Cluster", width: 110 };
export const team: LabelColumn = { label: "team", title: "Team", width: 110 };
export const namespace: LabelColumn = { label: "namespace", title: "Namespace", width: 130 };
export const check: LabelColumn = { label: "check", title: "Check", width: 130 };

// Grafana wraps only at spaces and hyphens, and cuts off a word that is wider than its column.
const UNBROKEN = "[^\\s-]";
const lettersIn = (width: number): number => Math.floor((width - CELL_PADDING) / LETTER_WIDTH);

/** Breaks the line after a dot, colon or slash in a long word. Grafana sizes a row by its values, so no mapping can do this. */
function breakWord(expr: string, { label, width }: LabelColumn): string {
  const line = lettersIn(width);
  const pattern = `(?s)(.*?${UNBROKEN}{${Math.floor(line / 2)},${line - 1}}[.:/])(${UNBROKEN}{${Math.floor(line / 3)}}.*)`;
  // Grafana measures only the cell that has most letters for its width. The spaces stand for the added line, and do not show.
  return `label_replace(${expr}, "${label}", "$1${" ".repeat(line)}\\n$2", "${label}", \`${pattern}\`)`;
}

/** Shows only both ends of a word that would be cut off, or fill its cell. The cell's inspector has all of it. */
function shortenWords(width: number): grafana.RegexMap {
  const line = lettersIn(width);
  // The result has to fit one line, even with the ellipsis and wide letters.
  const end = Math.floor(line * 0.42);
  const longer = (letter: string, than: number): string => `(${letter}{${end}})${letter}{${than + 1 - 2 * end},}(${letter}{${end}})`;
  const pattern = `/${longer("\\S", (MAX_LINES - 1) * line)}|${longer(UNBROKEN, line)}/g`;
  return { type: grafana.MappingType.RegexToText, options: { pattern, result: { text: "$1$3…$2$4" } } };
}

// Grafana 12 renamed the options that hide a column and wrap its text, so both names are set.
const cells = (type: grafana.TableCellDisplayMode) => ({ type, wrapText: true });

function properties(column: LabelColumn | ValueColumn): object {
  const { width } = column;
  if (width === 0) {
    return { "custom.hidden": true, "custom.hideFrom.viz": true };
  }
  if ("expr" in column) {
    return {
      ...fieldConfig(column),
      "custom.width": width,
      "custom.cellOptions": cells(grafana.TableCellDisplayMode.ColorText),
      ...(column.names && { "custom.align": "left" }),
    };
  }
  return {
    noValue: "–",
    mappings: [shortenWords(width)],
    [column.grows ? "custom.minWidth" : "custom.width"]: width,
    "custom.filterable": true,
    "custom.inspect": true,
    ...(column.link && { links: [column.link] }),
  };
}

/** One row for each label set. Every query must give the same labels, or its rows will not merge. */
export function table(
  spec: Described & {
    height: number;
    columns: (LabelColumn | ValueColumn)[];
    sortBy: grafana.TableSortByFieldState[];
  },
): Tile {
  const { columns } = spec;
  const values = columns.filter((column) => "expr" in column);
  const labels = columns.filter((column) => "label" in column);
  const withLabel = (expr: string, column: LabelColumn): string =>
    column.hasLongWords ? breakWord(expr, column) : (column.add?.(expr) ?? expr);
  const field = (column: LabelColumn | ValueColumn): string => {
    if ("label" in column) return column.label;
    return values.length > 1 ? `Value #${refId(values.indexOf(column))}` : "Value";
  };
  const panel: grafana.Panel = {
    type: "table",
    title: spec.title,
    description: spec.description,
    datasource,
    targets: values.map(({ expr }, index) => ({
      refId: refId(index),
      expr: labels.reduce(withLabel, expr),
      instant: true,
      format: "table",
    })),
    transformations: [
      { id: "merge", options: {} },
      {
        id: "organize",
        options: {
          excludeByName: { Time: true },
          indexByName: Object.fromEntries(columns.map((column, index) => [field(column), index])),
          renameByName: Object.fromEntries(columns.map((column) => [field(column), column.title])),
        },
      },
    ],
    options: {
      frameIndex: 0,
      showHeader: true,
      cellHeight: grafana.TableCellHeight.Sm,
      maxRowHeight: MAX_LINES * LINE_HEIGHT + CELL_PADDING,
      sortBy: spec.sortBy,
    } satisfies Table.Options,
    fieldConfig: {
      defaults: {
        // What an empty table says. It has to be true while a cluster is down.
        noValue: "Nothing reported by the watched clusters",
        custom: {
          align: "auto",
          cellOptions: cells(grafana.TableCellDisplayMode.Auto) as grafana.TableCellOptions,
          inspect: false,
          wrapText: true,
        } satisfies Table.FieldConfig,
      },
      overrides: columns.map((column) => override(column.title, properties(column))),
    },
  };
  return { height: spec.height, panel };
}
