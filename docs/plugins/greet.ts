/** Answers TXT queries for one name with the client's address, and sends `www` under it to another name. */
import type { Pre, Setup } from "./plugin.d.ts";

let name = "";
let website = "";

export const setup: Setup = (args) => {
  if (args.length !== 2) throw new Error("expected two arguments: the name to answer for, and its website");
  [name, website] = args.map((each) => each.toLowerCase());
};

export const pre: Pre = (query) => {
  if (query.name === `www.${name}`) return { action: "redirect", name: website };
  if (query.name !== name) return;
  return { action: "answer", records: query.type === "TXT" ? [{ type: "TXT", data: `"hello, ${query.client}"` }] : [] };
};
