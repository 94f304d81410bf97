/** dnscrypt-proxy files as they are written for containers. */
import { expect, test } from "bun:test";
import { problemsIn, resolverWith } from "../support/resolver.ts";

test.each([
  ["127.0.0.11", ""],
  ["127.0.0.1", expect.stringContaining("forwarding loop")],
])("on every address, a domain is forwarded to %s", async (server, problems) => {
  const toml = "listen_addresses = ['0.0.0.0:53']\nforwarding_rules = 'rules'";
  expect(await problemsIn(toml, { rules: `docker ${server}` })).toEqual(problems);
});

test("a proxy may be a container's name, and the operator hears who looks that up", async () => {
  const toml = "proxy = 'socks5://user:hunter2@tor:9050'\nignore_system_dns = true\n";
  const problems = await problemsIn(`${toml}server_names = ['t']\n[static.t]\nurl = 'tcp://127.0.0.1:9'`);
  expect(problems).toContain("proxy: the system's resolver is asked for 'tor'");
  expect(problems).not.toContain("hunter2");
});

test("$BOOTSTRAP without bootstrap_resolvers warns, and its names fail and go nowhere else", async () => {
  const [toml, files] = ["forwarding_rules = 'rules'", { rules: "ntp.example $BOOTSTRAP" }];
  expect(await problemsIn(toml, files)).toContain("bootstrap_resolvers: is empty");
  await using resolver = await resolverWith(undefined, toml, { files });
  expect((await resolver.ask("a.ntp.example")).rcode).toBe("SERVFAIL");
  expect((await resolver.ask("other.example")).rcode).toBe("NOERROR");
  expect(resolver.upstream.requests.map(({ name }) => name)).toEqual(["other.example"]);
});
