/** Compiles the zones once, and is then ended. */
import { loadZones } from "../../zones/load.ts";
import { runLoader } from "./one-job.ts";

runLoader(loadZones);
