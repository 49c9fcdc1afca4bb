// `draw.js CHROMIUM FILE`: draws the visits in FILE, which has each under the path of its picture.
// It fails if the page throws, or a table's text is cut off.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { chromium } from "playwright-core";
import type { Visit } from "./load";

const root = join(__dirname, "..");

/** Where Grafana's components look for files, and the packages that have them. */
const assets = {
  "/public/fonts/inter/": "node_modules/inter-ui/web",
  "/public/build/img/icons/": "node_modules/@grafana/ui/dist/public/img/icons",
  "/page/": "build/page",
};

const html = '<!doctype html><meta charset="utf-8"><link rel="stylesheet" href="/page/page.css"><body style="margin: 0"><script src="/page/page.js"></script>';

/** The part of Playwright's Route that is used. */
interface Route {
  request(): { url(): string };
  continue(): Promise<void>;
  abort(): Promise<void>;
  fulfill(answer: { path?: string; body?: string; contentType?: string }): Promise<void>;
}

/** The page seems to come from Prometheus, and can reach nothing else. */
function answer(route: Route, prometheus: string): Promise<void> {
  const { origin, pathname } = new URL(route.request().url());
  if (origin !== prometheus) return route.abort();
  if (pathname.startsWith("/api/")) return route.continue();
  if (pathname === "/") return route.fulfill({ body: html, contentType: "text/html" });
  const asset = Object.entries(assets).find(([prefix]) => pathname.startsWith(prefix));
  return asset ? route.fulfill({ path: join(root, asset[1], pathname.slice(asset[0].length)) }) : route.abort();
}

async function main(executablePath: string, visits: Record<string, Visit>): Promise<void> {
  await build({
    entryPoints: [join(root, "page.tsx")],
    outdir: join(root, assets["/page/"]),
    bundle: true,
    external: ["monaco-editor"],
    define: { "process.env.NODE_ENV": '"production"', "process.env": "{}", global: "window" },
    logLevel: "error",
  });
  const browser = await chromium.launch({
    executablePath,
    args: ["--font-render-hinting=none", "--disable-quic", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
  const complain = (path: string, problem: unknown): void => {
    console.error(`${path}: ${problem}`);
    process.exitCode = 1;
  };
  try {
    for (const [path, visit] of Object.entries(visits)) {
      const page = await browser.newPage({ viewport: { width: visit.windowWidth, height: 720 } });
      page.on("pageerror", (error: Error) => complain(path, error.stack));
      await page.route("**", (route: Route) => answer(route, visit.prometheus));
      await page.goto(visit.prometheus);
      await page.evaluate(`preview.show(${JSON.stringify(visit)})`);
      const main = await page.locator("main").boundingBox();
      // A table draws only the rows that are in the window.
      await page.setViewportSize({ width: visit.windowWidth, height: Math.ceil(main!.y + main!.height) });
      await page.waitForTimeout(500);
      await page.screenshot({ path });
      for (const text of await page.evaluate(() => window.preview.cutOff())) complain(path, `cut off in ${text}`);
      await page.close();
    }
  } finally {
    await browser.close();
  }
}

void main(process.argv[2], JSON.parse(readFileSync(process.argv[3], "utf8")));
