// For the tests. Reads a visit from each line of the standard input, and answers with a line that
// has what every panel shows, or the error.

import "./dom";
import { createInterface } from "node:readline";
import * as data from "@grafana/data";
import type { TableSortByFieldState } from "@grafana/schema";
import { load, theme, type Panel, type Visit } from "./load";

interface Cell {
  text: string;
  /** The name of its hue, such as `red`. */
  color: string;
  link?: string;
}

/** A stat or a graph has one row, with a column for each series. */
interface Content {
  columns: { title: string; width?: number }[];
  rows: Cell[][];
}

function hue(color = "text"): string {
  const { hues, getColorByName } = theme.visualization;
  const hex = (name: string): string => data.colorManipulator.asHexString(getColorByName(name)).toLowerCase();
  const names = [...hues, ...["text", "gray", "transparent"].map((name) => ({ name, shades: [{ name }] }))];
  return names.find(({ shades }) => shades.some((shade) => hex(shade.name) === hex(color)))?.name ?? color;
}
const hues = new Map<string | undefined, string>();

function cell(value: data.DisplayValue, color: string | undefined, link?: string): Cell {
  if (!hues.has(color)) hues.set(color, hue(color));
  // A browser drops the spaces at the end of a line.
  return { text: data.formattedValueToString(value).replace(/ +\n/g, "\n"), color: hues.get(color)!, link };
}

/** As Grafana sizes them: the columns with only a least width get equal shares of the room that is left. */
function widths(fields: data.Field[], panelWidth: number): (number | undefined)[] {
  const SCROLL_BAR = 10;
  const options = fields.map((field): { width?: number; minWidth?: number } => field.config.custom ?? {});
  const left = options.reduce((room, { width = 0 }) => room - width, panelWidth - SCROLL_BAR);
  const share = Math.floor(left / options.filter(({ width }) => !width).length);
  return options.map(({ width, minWidth }) => width ?? (minWidth && Math.max(minWidth, share)));
}

function tableContent({ model, frames, box }: Panel): Content {
  if (frames.length !== 1) throw new Error(`the queries of ${model.title} do not merge`);
  const [frame] = frames;
  const title = (field: data.Field): string => data.getFieldDisplayName(field, frame);
  const fields = frame.fields.filter((field) => !field.config.custom?.hideFrom?.viz);
  const order = Array.from({ length: frame.length }, (_, row) => row);
  for (const { displayName, desc } of (model.options?.sortBy as TableSortByFieldState[]).toReversed()) {
    const field = fields.find((field) => title(field) === displayName);
    if (!field) throw new Error(`${model.title} is sorted by ${displayName}, which it lacks`);
    order.sort((a, b) => (field.values[a] - field.values[b]) * (desc ? -1 : 1));
  }
  const cellAt = (field: data.Field, row: number): Cell => {
    const value = field.display!(field.values[row]);
    const isColored = field.config.custom.cellOptions.type === "color-text";
    return cell(value, isColored ? value.color : undefined, field.getLinks!({ valueRowIndex: row })[0]?.href);
  };
  return {
    columns: widths(fields, box.width).map((width, index) => ({ title: title(fields[index]), width })),
    rows: order.map((row) => fields.map((field) => cellAt(field, row))),
  };
}

function content(panel: Panel): Content {
  if (panel.empty) return { columns: [], rows: [] };
  if (panel.model.type === "table") return tableContent(panel);
  const series = panel.frames.map((frame) => {
    const [, field] = frame.fields;
    return { ...field.display!(field.values.at(-1)), title: data.getFieldDisplayName(field, frame) };
  });
  const values = panel.model.type === "stat" ? panel.values.map(({ display, name }) => ({ ...display, title: display.title ?? name })) : series;
  return { columns: values.map(({ title }) => ({ title })), rows: [values.map((value) => cell(value, value.color))] };
}

async function describe(visit: Visit): Promise<object> {
  const { variables, panels } = await load(visit);
  return {
    title: visit.dashboard.title,
    variables,
    panels: panels.map((panel) => ({ title: panel.title, kind: panel.model.type, width: panel.box.width, empty: panel.empty, ...content(panel) })),
  };
}

async function main(): Promise<void> {
  for await (const line of createInterface({ input: process.stdin })) {
    const answer = await describe(JSON.parse(line)).then(
      (Ok) => ({ Ok }),
      (error: Error) => ({ Err: error.stack }),
    );
    process.stdout.write(JSON.stringify(answer) + "\n");
  }
}

void main();
