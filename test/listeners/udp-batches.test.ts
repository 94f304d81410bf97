/** The listener in this thread, so that a test decides what is queued before it runs. */
import { expect, spyOn, test } from "bun:test";
import { Datagrams } from "../../src/system/datagrams.ts";
import { ask, decode, query, times } from "../support/dns.ts";
import { resolverInThread } from "../support/engine.ts";
import { eventually } from "../support/harness.ts";
import { a, gated, mockUpstream } from "../support/mock-upstream.ts";

async function listening(script, batching = true) {
  const stack = new DisposableStack();
  const upstream = stack.use(await mockUpstream(script));
  const { port, listener } = stack.use(await resolverInThread("", [upstream], { batching }));
  async function client(hostname) {
    const replies = [];
    const socket = await Bun.udpSocket({ hostname, socket: { data: (_, bytes) => void replies.push(decode(bytes)) } });
    stack.defer(() => socket.close());
    return { replies, send: (name) => socket.send(query(name), port, "127.0.0.1") };
  }
  return Object.assign(stack, { port, listener, upstream, client });
}

const most = (spy) => Math.max(0, ...spy.mock.results.map(({ value }) => value));

test.each([true, false])("with batching %p, a long queue gets the same replies", async (batching) => {
  using server = await listening(({ name }) => ({ answers: [a(name, `192.0.2.${parseInt(name)}`)] }), batching);
  for (let n = 0; n < 100; n++) await ask(server.port, `${n}.test`);
  const clients = [await server.client("127.0.0.2"), await server.client("127.0.0.3")];
  using receive = spyOn(Datagrams.prototype, "receive");
  using send = spyOn(Datagrams.prototype, "send");
  for (let n = 0; n < 200; n++) for (const client of clients) client.send(`${(n * 7) % 200}.test`);
  for (const { replies } of clients) {
    await eventually(() => expect(replies).toHaveLength(200));
    expect(new Set(replies.map(({ questions }) => questions[0].name)).size).toBe(200);
    for (const { questions, data } of replies) expect(data).toEqual([`192.0.2.${parseInt(questions[0].name)}`]);
  }
  expect(most(receive)).toBe(batching ? 64 : 0);
  expect(most(send)).toBeGreaterThan(1);
  // Bun's socket takes over again.
  await eventually(async () => {
    receive.mockClear();
    expect((await ask(server.port, "1.test")).data).toEqual(["192.0.2.1"]);
    expect(receive).not.toHaveBeenCalled();
  });
});

test.each([
  ["a burst that fits the buffer is forwarded whole", 200, 200],
  ["a flood that overflows it gets few places, and another client gets its own", 2000, 32],
])("%s", async (_, sent, forwarded) => {
  const script = gated();
  using server = await listening(script);
  const [loud, quiet] = [await server.client("127.0.0.2"), await server.client("127.0.0.3")];
  for (let n = 0; n < sent; n++) {
    loud.send(`${n}.loud.test`);
    if (n % 10 === 0 && n < 200) quiet.send(`${n}.quiet.test`);
  }
  for (let batch = 0; batch < 4; batch++) server.listener.readBatch();
  const firstOnes = () => loud.replies.filter(({ questions }) => parseInt(questions[0].name) < 200);
  script.open();
  await eventually(() => expect(quiet.replies.map(({ rcode }) => rcode)).toEqual(times(20, () => "NOERROR")));
  await eventually(() => expect(firstOnes().map(({ rcode }) => rcode)).toEqual(times(forwarded, () => "NOERROR")));
});
