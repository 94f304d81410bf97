import { expect, test } from "bun:test";
import { resolverWith } from "../support/resolver.ts";

const KIDS = "[clients.kids]\nmatch = ['127.0.0.2']\nsafe_search = true\n";
const kid = { from: "127.0.0.2" };

test("a group's searches go to the enforcing names, cached or not, and nobody else's do", async () => {
  await using resolver = await resolverWith(undefined, KIDS);
  const targets = {
    "www.google.com": "forcesafesearch.google.com",
    "WWW.Google.de": "forcesafesearch.google.com",
    "www.google.co.uk": "forcesafesearch.google.com",
    "www.google.com.br": "forcesafesearch.google.com",
    "m.youtube.com": "restrict.youtube.com",
    "www.bing.com": "strict.bing.com",
    "duckduckgo.com": "safe.duckduckgo.com",
    "yandex.com.tr": "familysearch.yandex.ru",
  };
  for (const [name, target] of Object.entries(targets)) {
    expect((await resolver.ask(name)).data).toEqual(["192.0.2.1"]);
    expect((await resolver.ask(name, "A", kid)).data).toEqual([target, "192.0.2.1"]);
    expect((await resolver.ask(name)).data).toEqual(["192.0.2.1"]);
  }
  for (const type of ["AAAA", "UNKNOWN_65"])
    expect((await resolver.ask("www.bing.com", type, kid)).data[0]).toBe("strict.bing.com");
});

test("other names and types of the same domains are left alone", async () => {
  await using resolver = await resolverWith(undefined, KIDS);
  const questions = [["mail.google.com"], ["a.www.google.com"], ["www.google.example"], ["duckduckgo.com", "MX"]];
  for (const [name, type] of questions) expect((await resolver.ask(name, type, kid)).data).toEqual(["192.0.2.1"]);
});

test("a block list wins over it, and an allow rule does not", async () => {
  const lists = "[lists.video]\nrules = ['www.youtube.com', '||bing.com^', '@@||www.bing.com^']";
  await using resolver = await resolverWith(undefined, KIDS + lists);
  const { answers } = await resolver.ask("www.youtube.com", "A", kid);
  expect(answers).toMatchObject([{ type: "HINFO", data: { cpu: "This query has been locally blocked" } }]);
  expect((await resolver.ask("www.bing.com", "A", kid)).data).toEqual(["strict.bing.com", "192.0.2.1"]);
});
