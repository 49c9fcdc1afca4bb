// The packages that only drawing needs, so that its code is checked where they are not installed.
// scripts/draw-dashboards checks it against their real types.

declare module "@grafana/ui";
declare module "@grafana/ui/unstable";
declare module "esbuild";
declare module "playwright-core";
declare module "react-dom/client";
