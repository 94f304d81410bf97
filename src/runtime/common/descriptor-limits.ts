/** How the descriptors that the process may open are divided. What is left is kept for upstreams and files. */
import type { Config } from "../../config/schema.ts";
import type { HttpQuota } from "../../listeners/https/connection-limiter.ts";
import { descriptorLimit } from "../../system/libc.ts";

const SHARE = { streams: 1 / 2, doh: 1 / 4, admin: 1 / 32 };
const ADMIN_CONNECTIONS = { least: 16, most: 1024 };

/** For one worker's TCP and DoT connections. */
export function streamDescriptors({ workers }: Config): number {
  return Math.floor((descriptorLimit() * SHARE.streams) / workers);
}

export function httpQuotas({ local_doh, admin, max_clients }: Config): HttpQuota[] {
  const share = (part: number): number => Math.floor(descriptorLimit() * part);
  const adminLimit = Math.min(Math.max(share(SHARE.admin), ADMIN_CONNECTIONS.least), ADMIN_CONNECTIONS.most);
  return [
    { name: "DoH", endpoints: local_doh.listen_addresses, limit: Math.min(max_clients, share(SHARE.doh)) },
    { name: "admin", endpoints: admin === undefined ? [] : [admin.listen_address], limit: adminLimit },
  ].filter(({ endpoints }) => endpoints.length > 0);
}
