// A dashboard in the browser, made of Grafana's components. Grafana's application, with its menus
// and panel plugins, is AGPL, so this file lays them out and hands them the panels' options.

import * as data from "@grafana/data";
import type * as schema from "@grafana/schema";
import * as ui from "@grafana/ui";
import { TableNG } from "@grafana/ui/unstable";
import type { ReactElement } from "react";
import { createRoot } from "react-dom/client";
import { load, PAGE_MARGIN, theme, timeZone, type Loaded, type Panel, type Visit } from "./load";
import { ALL } from "./variables";

interface Props {
  panel: Panel;
  timeRange: data.TimeRange;
  width: number;
  height: number;
}

// Each kind of panel has options of its own. The dashboards' source checks their types.
const optionsOf = ({ model }: Panel): Record<string, any> => model.options ?? {};

function Stat({ panel, width, height }: Props): ReactElement {
  const { values } = panel;
  const { colorMode, graphMode, justifyMode, orientation, text, textMode, wideLayout } = optionsOf(panel);
  const options = { colorMode, graphMode, justifyMode, text, textMode, disableWideLayout: !wideLayout, theme };
  return (
    <ui.VizRepeater
      {...{ width, height, orientation }}
      source={values}
      renderCounter={0}
      itemSpacing={3}
      getValues={() => values}
      getAlignmentFactors={data.getDisplayValueAlignmentFactors}
      renderValue={(each: { value: data.FieldDisplay; width: number; height: number; count: number }) => (
        <ui.BigValue {...each} {...options} value={each.value.display} />
      )}
    />
  );
}

function Table({ panel, width, height }: Props): ReactElement {
  const { cellHeight, maxRowHeight, sortBy } = optionsOf(panel);
  return <TableNG {...{ width, height, cellHeight, maxRowHeight, sortBy }} data={panel.frames[0]} />;
}

function Graph({ panel, timeRange, width, height }: Props): ReactElement {
  const { legend } = optionsOf(panel);
  return <ui.TimeSeries {...{ width, height, legend, timeRange, timeZone }} frames={panel.frames} />;
}

function Empty({ panel, width, height }: Props): ReactElement {
  return <div style={{ width, height, display: "grid", placeItems: "center", color: theme.colors.text.secondary }}>{panel.empty}</div>;
}

const kinds: Record<string, (props: Props) => ReactElement> = { stat: Stat, table: Table, timeseries: Graph };

function Framed({ panel, timeRange }: Pick<Props, "panel" | "timeRange">): ReactElement {
  const { model, box, title } = panel;
  const Content = panel.empty ? Empty : kinds[model.type];
  return (
    <div data-panel={title} style={{ position: "absolute", ...box }}>
      <ui.PanelChrome
        title={title}
        description={model.description}
        width={box.width}
        height={box.height}
        padding={model.type === "timeseries" ? "md" : "none"}
      >
        {(width: number, height: number) => <Content {...{ panel, timeRange, width, height }} />}
      </ui.PanelChrome>
    </div>
  );
}

function Page({ dashboard, variables, timeRange, panels }: Loaded & { dashboard: schema.Dashboard }): ReactElement {
  const bottom = Math.max(...panels.map(({ box }) => box.top + box.height));
  return (
    <data.ThemeContext.Provider value={theme}>
      <ui.GlobalStyles />
      <header style={{ padding: PAGE_MARGIN }}>
        <h4>{dashboard.title}</h4>
        <ui.Stack wrap="wrap">
          {dashboard.templating?.list?.map(({ name, label }) => (
            <ui.InlineLabel key={name} width="auto">
              {label} {variables[name].values.join(" + ").replace(ALL, "All")}
            </ui.InlineLabel>
          ))}
          <ui.InlineLabel width="auto">{data.rangeUtil.describeTimeRange(timeRange.raw)}</ui.InlineLabel>
        </ui.Stack>
      </header>
      <main style={{ position: "relative", height: bottom + PAGE_MARGIN }}>
        {panels.map((panel) => (
          <Framed key={panel.model.id} {...{ panel, timeRange }} />
        ))}
      </main>
    </data.ThemeContext.Provider>
  );
}

async function show(visit: Visit): Promise<void> {
  const page = <Page dashboard={visit.dashboard} {...await load(visit)} />;
  // A table measures its text once, so the font has to be there first.
  createRoot(document.createElement("div")).render(
    <data.ThemeContext.Provider value={theme}>
      <ui.GlobalStyles />
    </data.ThemeContext.Provider>,
  );
  while (document.fonts.size === 0) await new Promise(requestAnimationFrame);
  await Promise.all([400, 500].map((weight) => document.fonts.load(`${weight} 14px Inter`)));
  createRoot(document.body.appendChild(document.createElement("div"))).render(page);
}

/** The tables that scroll sideways, and the drawn cells whose text is wider or higher than they are. */
function cutOff(): string[] {
  const parts = document.querySelectorAll<HTMLElement>("[role=grid], [role=grid] .rdg-cell, [role=grid] .rdg-cell :is(div, button)");
  const isTooWide = (part: HTMLElement): boolean => part.scrollWidth > part.clientWidth + 1;
  const isTooHigh = (part: HTMLElement): boolean => part.matches(".rdg-cell") && part.scrollHeight > part.clientHeight + 1;
  return [...parts]
    .filter((part) => part.innerText && (isTooWide(part) || isTooHigh(part)))
    .map((part) => `${part.closest<HTMLElement>("[data-panel]")?.dataset.panel}: ${part.innerText.slice(0, 80)}`);
}

declare global {
  interface Window {
    preview: { show: typeof show; cutOff: typeof cutOff };
  }
}
window.preview = { show, cutOff };
