import { expect, test } from "bun:test";
import { problemsIn } from "../support/resolver.ts";

const MAX_BYTES = 64 << 20;
const TOO_LARGE = `has ${MAX_BYTES + 1} bytes; the limit is ${MAX_BYTES}`;
const ADMIN = "[admin]\nlisten_address = '127.0.0.1:5399'\ntoken_file = 'file'";

test("a file of 64 MiB is read", async () => {
  expect(await problemsIn(ADMIN, { file: "a-long-enough-token".padEnd(MAX_BYTES) })).toBe("");
});

test.each([
  ADMIN,
  "forwarding_rules = 'file'",
  "[local_dot]\nlisten_addresses = ['127.0.0.1:5399']\ncert_file = 'file'\ncert_key_file = 'file'",
])("one byte more is refused for %j", async (toml) => {
  expect(await problemsIn(toml, { file: " ".repeat(MAX_BYTES + 1) })).toContain(TOO_LARGE);
});

test("and so is a configuration past that size", async () => {
  expect(await problemsIn(`#${"x".repeat(MAX_BYTES)}`)).toContain(`the limit is ${MAX_BYTES}`);
});
