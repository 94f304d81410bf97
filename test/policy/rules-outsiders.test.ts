import { expect, test } from "bun:test";
import { resolverWith } from "../support/resolver.ts";

test("rules that deny hold for outsiders in a public zone, and those that rewrite do not", async () => {
  await using resolver = await resolverWith(
    undefined,
    `allowed_clients = ['::1']
    [[zone]]
    origin = 'pub.test'
    public = true
    records = '@ A 192.0.2.1'
    [[rule]]
    condition = "remoteip == '127.0.0.2'"
    action = "rewrite 'private.example.com'"
    [[rule]]
    condition = "remoteip == '127.0.0.3'"
    action = 'nxdomain'`,
  );
  expect((await resolver.ask("pub.test", "A", { from: "127.0.0.2" })).data).toEqual(["192.0.2.1"]);
  expect((await resolver.ask("pub.test", "A", { from: "127.0.0.3" })).rcode).toBe("NXDOMAIN");
  expect((await resolver.ask("example.com", "A", { from: "127.0.0.3" })).rcode).toBe("REFUSED");
  expect(resolver.upstream.requests).toBeEmpty();
});
