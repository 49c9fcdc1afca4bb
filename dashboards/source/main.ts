// Writes the dashboards into the folder named by the first argument, and on one line each into the second.

import { writeFileSync } from "node:fs";
import { overview } from "./overview.js";
import { loops, ownership, storms } from "./topics.js";
import { upgrade } from "./upgrade.js";

const [readable, compact] = process.argv.slice(2);
for (const [name, dashboard] of Object.entries({ loops, overview, ownership, storms, upgrade })) {
  writeFileSync(`${readable}/${name}.json`, JSON.stringify(dashboard, null, 2) + "\n");
  writeFileSync(`${compact}/${name}.json`, JSON.stringify(dashboard) + "\n");
}
