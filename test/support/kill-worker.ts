/** Serves ./resolver.toml in a process of its own, and kills its first worker. */
import { Log } from "../../src/observe/log.ts";
import { loadPlan } from "../../src/runtime/main/plan/plan.ts";
import { Service } from "../../src/runtime/main/service.ts";
import { Clock } from "../../src/system/clock.ts";

const service = await Service.start(await loadPlan("resolver.toml"), new Clock(), new Log(() => {}));
await service.parts.pool.workers[0].kill();
console.log(`killed as uid ${process.getuid()}`);
