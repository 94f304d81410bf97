/** Reads the files of local names once, and is then ended. */
import { loadLocalNames } from "../../policy/local/load.ts";
import { runLoader } from "./one-job.ts";

runLoader(loadLocalNames);
