// Takes the README's picture, of a real run on simulated GPUs: node picture.js FILE

import { join } from "node:path";
import { appears, bin, row, Site } from "./site.js";

const site = new Site(7400);
const reducer = join(bin, "reducer");
const idle = ["sleep", "1000"];
try {
  await site.startHead();
  for (let i = 1; i <= 8; i++) site.startNode(`gpu-${i}`);
  await site.awaitNodes(8);
  await site.submit("job submit", {
    name: "grpo",
    roles: {
      trainer: { workers: 3, resources: { GPU: 4, CPU: 16 }, command: [reducer, "-mib", "16"] },
      rollout: { workers: 4, resources: { GPU: 2, CPU: 8 }, command: idle },
    },
  });
  await site.muster("run --detach --name serve --workers 4 --gpus 3 --cpus 12 --strategy SPREAD --", ...idle);
  await site.submit("group create", { name: "reward-model", bundles: [{ GPU: 6, CPU: 8 }] });
  await site.muster("run --detach --name eval --workers 5 --gpus 2 --cpus 4 --", ...idle);
  await site.muster("run --detach --name notebook --gpus 0.5 --", ...idle);
  await site.muster("run --detach --name tokenize --workers 2 -- true");
  await site.muster("run --detach --name pretrain --workers 4 --gpus 8 --", ...idle);
  const page = await site.logIn({ viewport: { width: 1440, height: 900 } });
  page.setDefaultTimeout(300_000);
  await row(page, "jobs", "grpo").click();
  await appears(row(page, "log", "step 220:")); // By then, the plot is nearly full.
  await page.mouse.move(0, 0);
  await page.screenshot({ path: process.argv[2] });
} finally {
  await site.close();
}
