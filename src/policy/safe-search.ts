/** `safe_search`: sends a group's searches to the names at which the engines filter their own results. */
import type { Answer } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import type { Resolver } from "../query/resolver.ts";
import type { Stage } from "../query/stage.ts";
import { NameMap } from "../wire/name-map.ts";
import { nameFromText } from "../wire/name.ts";
import { RecordClass, RecordType } from "../wire/types.ts";
import type { Group } from "../clients/groups.ts";
import type { PolicyContext } from "./context.ts";
import { Alias } from "./alias.ts";

/** Short, so that a device soon notices that it has changed its group. */
const TTL = 60;
/** What a browser asks. Some of these names are a zone's apex, whose mail and other records must stay as they are. */
const BROWSER_TYPES = [RecordType.A, RecordType.AAAA, RecordType.HTTPS];

const LETTERS = "abcdefghijklmnopqrstuvwxyz".split("");
const YANDEX_DOMAINS = "az by co.il com com.am com.ge com.tr de ee eu fi fr kz lt lv md net org pl ru tj tm uz".split(
  " ",
);

/** The names that each enforcing name stands in for. */
function engines(): Record<string, string[]> {
  // Every possible country code, so that a domain that Google adds is covered too.
  const countries = LETTERS.flatMap((first) => LETTERS.map((second) => first + second));
  const googleDomains = ["com", "cat", ...countries.flatMap((code) => [code, `co.${code}`, `com.${code}`])];
  const yandex = ["ya.ru", ...YANDEX_DOMAINS.map((domain) => `yandex.${domain}`)];
  return {
    "forcesafesearch.google.com": googleDomains.map((domain) => `www.google.${domain}`),
    "restrict.youtube.com": [
      "www.youtube.com",
      "m.youtube.com",
      "www.youtube-nocookie.com",
      "youtube.googleapis.com",
      "youtubei.googleapis.com",
    ],
    "strict.bing.com": ["www.bing.com", "edgeservices.bing.com"],
    "safe.duckduckgo.com": ["duckduckgo.com", "www.duckduckgo.com", "start.duckduckgo.com"],
    "forcesafe.search.brave.com": ["search.brave.com"],
    "strict-safe-search.ecosia.org": ["www.ecosia.org"],
    "safesearch.pixabay.com": ["pixabay.com"],
    "safeapi.qwant.com": ["api.qwant.com"],
    "safe.startpage.com": ["startpage.com", "www.startpage.com"],
    "familysearch.yandex.ru": yandex.flatMap((name) => [name, `www.${name}`]),
  };
}

export function safeSearchStage({ restart }: PolicyContext, groups: Group[]): Stage {
  return groups.some(({ safeSearch }) => safeSearch) && ((next) => new SafeSearch(groups, restart, next));
}

class SafeSearch implements Resolver {
  readonly #engines = new NameMap<{ target: string; alias: Alias }>();

  constructor(
    private readonly groups: Group[],
    restart: Resolver,
    private readonly next: Resolver,
  ) {
    for (const [target, names] of Object.entries(engines())) {
      const engine = { target, alias: new Alias(nameFromText(target), TTL, restart) };
      for (const name of names) this.#engines.set(nameFromText(name), engine);
    }
  }

  resolve(query: Query): Answer | PromiseLike<Answer> {
    const applies =
      this.groups[query.group].safeSearch && query.class === RecordClass.IN && BROWSER_TYPES.includes(query.type);
    const engine = applies ? this.#engines.get(query.labels) : undefined;
    if (engine === undefined) return this.next.resolve(query);
    query.trace?.("safe_search", `the name is an alias of ${engine.target}`);
    return engine.alias.resolve(query);
  }
}
