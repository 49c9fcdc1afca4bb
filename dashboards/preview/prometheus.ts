// Prometheus' answers as Grafana's data frames. It stands in for Grafana's own data source, which is AGPL.

import { createDataFrame, FieldType, type DataFrame, type TimeRange } from "@grafana/data";

export interface Target {
  refId: string;
  expr: string;
  instant?: boolean;
  format?: string;
  legendFormat?: string;
}

type Sample = [seconds: number, value: string];

interface Series {
  metric: Record<string, string>;
  value?: Sample;
  values?: Sample[];
}

const samples = ({ value, values }: Series): Sample[] => values ?? (value ? [value] : []);
const times = (samples: Sample[]): number[] => samples.map(([seconds]) => seconds * 1000);
const numbers = (samples: Sample[]): number[] => samples.map(([, value]) => Number(value.replace("Inf", "Infinity")));

function labelSet({ metric }: Series): string {
  const pairs = Object.entries(metric).map(([name, value]) => `${name}="${value}"`);
  return `{${pairs.join(", ")}}`;
}

/** A row for each series and a column for each label. The value's name has the query's id if the panel has several. */
function tableFrame(result: Series[], { refId }: Target, isAlone: boolean): DataFrame {
  const labels = [...new Set(result.flatMap(({ metric }) => Object.keys(metric)))].sort();
  const all = result.flatMap(samples);
  const fields = [
    { name: "Time", type: FieldType.time, values: times(all) },
    ...labels.map((name) => ({ name, type: FieldType.string, values: result.map(({ metric }) => metric[name] ?? "") })),
    { name: isAlone ? "Value" : `Value #${refId}`, type: FieldType.number, values: numbers(all) },
  ];
  return createDataFrame({ refId, fields });
}

function seriesFrame(series: Series, { refId, legendFormat }: Target, step: number): DataFrame {
  const legend = legendFormat?.replace(/\{\{(\w+)\}\}/g, (_, label: string) => series.metric[label] ?? "");
  const config = { displayNameFromDS: legend || labelSet(series) };
  const fields = [
    { name: "Time", type: FieldType.time, values: times(samples(series)), config: { interval: step * 1000 } },
    { name: "Value", type: FieldType.number, values: numbers(samples(series)), labels: series.metric, config },
  ];
  return createDataFrame({ refId, fields });
}

const POINTS_IN_GRAPH = 300;

export class Prometheus {
  private readonly start: number;
  private readonly end: number;
  private readonly step: number;

  constructor(
    private readonly url: string,
    range: TimeRange,
  ) {
    [this.start, this.end] = [range.from, range.to].map((time) => time.valueOf() / 1000);
    this.step = Math.ceil((this.end - this.start) / POINTS_IN_GRAPH);
  }

  /** The variables that the data source defines. */
  builtIn(): Record<string, string> {
    return { __range: `${Math.round(this.end - this.start)}s`, __rate_interval: `${Math.max(4 * this.step, 10)}s` };
  }

  private async ask(route: string, query: string, times: Record<string, number>): Promise<Series[]> {
    const body = new URLSearchParams([["query", query], ...Object.entries(times).map(([name, time]) => [name, String(time)])]);
    const response = await fetch(`${this.url}/api/v1/${route}`, { method: "POST", body });
    const answer = (await response.json()) as { error?: string; data: { result: Series[] } };
    if (answer.error) throw new Error(`${answer.error}: ${query}`);
    return answer.data.result;
  }

  private now(query: string): Promise<Series[]> {
    return this.ask("query", query, { time: this.end });
  }

  private overRange(query: string): Promise<Series[]> {
    const { start, end, step } = this;
    return this.ask("query_range", query, { start, end, step });
  }

  async frames(targets: Target[]): Promise<DataFrame[]> {
    const frames = targets.map(async (target) => {
      const result = await (target.instant ? this.now(target.expr) : this.overRange(target.expr));
      if (target.format === "table") return [tableFrame(result, target, targets.length === 1)];
      return result.map((series) => seriesFrame(series, target, this.step));
    });
    return (await Promise.all(frames)).flat();
  }

  /** What a variable's query gives, before its regular expression is applied. */
  async options(query: string): Promise<string[]> {
    const [, series, label] = query.match(/^label_values\((.*), (\w+)\)$/) ?? [];
    if (series) return (await this.overRange(`group by (${label}) (${series})`)).flatMap(({ metric }) => metric[label] ?? []);
    const [, expr] = query.match(/^query_result\((.*)\)$/) ?? [];
    if (expr) return (await this.now(expr)).map(labelSet);
    throw new Error(`${query}: this kind of query is not implemented here`);
  }
}
