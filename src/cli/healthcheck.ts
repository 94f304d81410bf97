import { messageOf } from "../system/errors.ts";
import { encodeQuery } from "../wire/edns.ts";
import { Flag } from "../wire/header.ts";
import { nameFromText } from "../wire/name.ts";
import { RecordClass, RecordType } from "../wire/types.ts";
import { type Command, parse, UsageError } from "./command.ts";
import { print } from "./print.ts";
import { exchangeWithRetries, serverToAsk, withTransport } from "./server.ts";

/** No setting sends this name upstream (RFC 6761 §6.3), so an outage there does not get the resolver restarted. */
const QUESTION = { name: nameFromText("localhost"), type: RecordType.A, class: RecordClass.IN };
const TRIES_MS = [700, 700, 700];

export const command: Command = {
  usage: `Usage: resolver healthcheck [--server ADDRESS] [--config FILE]

Exits with 0 if the resolver replies to a query for localhost. It needs neither [admin] nor an upstream.

  --server ADDRESS  Ask here, and read no configuration. By default the first of listen_addresses`,

  async run(args) {
    const { values, positionals, configFile } = parse(args, { server: { type: "string" } });
    if (positionals.length > 0) throw new UsageError(`unexpected '${positionals[0]}'`);
    const [server, config] = serverToAsk(values.server, configFile);
    const query = encodeQuery(QUESTION, Flag.RecursionDesired);
    // Even REFUSED counts as a reply, since allowed_clients may leave this host out.
    await withTransport(server, config, (transport) => exchangeWithRetries(transport, query, TRIES_MS)).catch(
      (cause) => {
        throw new Error(`no reply from ${server.name}: ${messageOf(cause)}`, { cause });
      },
    );
    print(`${server.name} answers.`);
  },
};
