// Grafana's variables, with the formats that the dashboards use. Any other is an error.

import { escapeRegex, getFieldDisplayValuesProxy, type ScopedVars } from "@grafana/data";

export const ALL = "$__all";

export interface Variable {
  values: string[];
  options: string[];
  /** What "All" stands for. Only a variable that takes several values has it. */
  allValue?: string;
}

export interface Scope {
  variables: Record<string, Variable>;
  /** Such as `__range`. They are never escaped. */
  builtIn: Record<string, string>;
}

const REFERENCE = /\$(\w+)|\$\{(\w+)(?:\.([^:}]+))?(?::([^}]+))?\}/g;

const formats: Record<string, (values: string[], name: string) => string> = {
  raw: (values) => values.join(","),
  uriencode: (values) => encodeURI(values.join(",")),
  queryparam: (values, name) => values.map((value) => `var-${name}=${encodeURIComponent(value)}`).join("&"),
};

/** What `${__data.fields.NAME}` stands for in a link. */
function fromRow(name: string, path: string, scoped?: ScopedVars): string | undefined {
  const { frame, rowIndex } = scoped?.__dataContext?.value ?? {};
  if (name !== "__data" || !frame || rowIndex === undefined) return undefined;
  return String(getFieldDisplayValuesProxy({ frame, rowIndex })[path.replace(/^fields\./, "")] ?? "");
}

/** For titles and links. A reference to no variable stays as it is. */
export function inText(scope: Scope, text: string, scoped?: ScopedVars, defaultFormat = "raw"): string {
  return text.replace(REFERENCE, (reference, bare?: string, braced = "", path = "", format: string = defaultFormat) => {
    const name: string = bare ?? braced;
    if (name in scope.builtIn) return scope.builtIn[name];
    const cell = fromRow(name, path, scoped);
    const values = cell === undefined ? scope.variables[name]?.values : [cell];
    if (!values) return reference;
    if (!formats[format]) throw new Error(`${reference}: the format is not implemented here`);
    return formats[format](values, name);
  });
}

/** For PromQL, in which a variable that takes several values is a regular expression. */
export function inQuery(scope: Scope, expr: string): string {
  return expr.replace(REFERENCE, (reference, bare?: string, braced = "") => {
    const name: string = bare ?? braced;
    if (!scope.variables[name]) return scope.builtIn[name] ?? reference;
    const { values, allValue } = scope.variables[name];
    if (allValue && values.includes(ALL)) return allValue;
    return JSON.stringify((allValue ? values.map(escapeRegex) : values).join("|")).slice(1, -1);
  });
}
