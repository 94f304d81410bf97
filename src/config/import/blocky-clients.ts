/** Blocky gives a client the union of every key that matches it. Here it has one group, so the unions are worked out. */
import { type Network, networkOf, parseNetwork } from "../../wire/address.ts";
import { parseLeaseName } from "../devices.ts";
import type { ListGroup } from "./blocky-lists.ts";
import type { TomlDraft, TomlValues } from "./draft.ts";
import { type Setting, splitCommas } from "./setting.ts";

/** Clients that every key treats alike: a network, less those inside it, or a name. */
interface Client {
  written: string;
  network?: Network;
  names: string[];
}

const CLIENT_ID = /^[a-z\d-]{1,63}$/i;
const HOST_BITS = 128;

export function importClients(
  root: Setting,
  draft: TomlDraft,
  lists: Map<string, ListGroup>,
  servers: Map<Setting, string[]>,
): void {
  const blocks = root.get("blocking.clientGroupsBlock");
  const everyone = blocks.get("default");
  const entries = blocks.entries().filter((entry) => entry !== everyone);
  for (const entry of blocks.entries()) {
    for (const name of entry.texts()) if (!lists.has(name)) entry.changed(`there is no list named '${name}'`);
  }
  const lookup = root.get("clientLookup.upstream");
  const looksUpNames = lookup.text() !== "";
  if (looksUpNames) lookup.toDo("clients' names come from the DHCP server's leases; set lease_files in [devices]");
  if (lists.size > 0) draft.table(["clients", "default"], listsFor([everyone], lists));

  for (const client of clientsIn([...entries, ...servers.keys()], root.get("clientLookup.clients"))) {
    const matched = entries.filter((entry) => rank(entry, client) > 0);
    const routes = [...servers.keys()].filter((entry) => rank(entry, client) > 0);
    const [route] = routes.toSorted((a, b) => rank(b, client) - rank(a, client));
    if (matched.length + routes.length === 0) continue;
    draft.table(["clients", draft.name(client.network ? "at" : "id", client.names[0] ?? client.written)], {
      ...selectorsOf(client, looksUpNames),
      ...listsFor(matched.length > 0 ? matched : [everyone], lists),
      servers: servers.get(route),
    });
  }
}

/** A name that Blocky got from the router by reverse lookup is the name in the router's lease. */
function selectorsOf({ written, network }: Client, looksUpNames: boolean): TomlValues {
  if (network !== undefined) return { match: [written] };
  const leaseName = parseLeaseName(written.split(".")[0]);
  const isId = CLIENT_ID.test(written);
  return { ids: isId ? [written] : undefined, devices: leaseName && (looksUpNames || !isId) ? [leaseName] : undefined };
}

function clientsIn(entries: Setting[], known: Setting): Client[] {
  const clients = new Map<string, Client>();
  const add = (written: string, names: string[]): void => {
    const network = parseNetwork(written);
    const key = network === undefined ? written : identity(network);
    clients.set(key, { written, network, names: [...(clients.get(key)?.names ?? []), ...names] });
  };
  for (const host of known.entries()) {
    for (const address of host.texts()) {
      if (parseNetwork(address) === undefined) throw host.error("expected IP addresses");
      add(address, [host.name.toLowerCase()]);
    }
  }
  for (const entry of entries) {
    for (const key of keysOf(entry)) {
      if (parseNetwork(key) !== undefined) add(key, []);
      else if (CLIENT_ID.test(key) || isHostName(key)) {
        add(key, [key]);
        entry.changed(
          `'${key}' matches its clientLookup.clients addresses, a client ID (with no 'id-' before it), or a lease name if the group has devices`,
        );
      } else entry.changed(`'${key}' matches only names in clientLookup.clients; give other clients by address`);
    }
  }
  return [...clients.values()];
}

const isHostName = (key: string): boolean => key.split(".").every((label) => parseLeaseName(label) !== undefined);

function keysOf(entry: Setting): string[] {
  return splitCommas(entry.name.toLowerCase());
}

function identity({ address, bits }: Network): string {
  return `${address.join()}/${bits}`;
}

/** How well an entry matches: an address, then a name, then the narrowest network. 0 if it does not. */
function rank(entry: Setting, { network, names }: Client): number {
  const ranks = keysOf(entry).map((key) => {
    const outer = parseNetwork(key);
    if (outer === undefined) return names.some((name) => new Bun.Glob(key).match(name)) ? HOST_BITS + 1 : 0;
    if (network === undefined || network.bits < outer.bits) return 0;
    if (identity(networkOf(network.address, outer.bits)) !== identity(outer)) return 0;
    return outer.bits === HOST_BITS ? HOST_BITS + 2 : outer.bits + 1;
  });
  return Math.max(0, ...ranks);
}

function listsFor(entries: Setting[], lists: Map<string, ListGroup>): TomlValues {
  const groups = [...new Set(entries.flatMap((entry) => entry.texts()))].flatMap((name) => lists.get(name) ?? []);
  const namesOf = ({ block, allow }: ListGroup): string[] => [...block, ...allow];
  const schedules = groups.flatMap(({ schedule, ...group }) =>
    schedule === undefined ? [] : namesOf(group).map((name): [string, string] => [name, schedule]),
  );
  const allowOnly = groups.filter(({ block, allow }) => block.length === 0 && allow.length > 0);
  if (allowOnly.some(({ schedule }) => schedule !== undefined)) {
    entries[0].changed("allow_only cannot follow a schedule, so a scheduled group of allowlists alone blocks nothing");
  }
  return {
    lists: groups.flatMap(namesOf),
    schedules: schedules.length > 0 ? Object.fromEntries(schedules) : undefined,
    allow_only: allowOnly.some(({ schedule }) => schedule === undefined) || undefined,
  };
}
