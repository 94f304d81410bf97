/** The types that plugin authors get are the ones that this folder is checked against. */
export type * from "../../../docs/plugins/plugin.d.ts";
