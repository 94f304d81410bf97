/** The client ID in a TLS server name: its first label, as in `phone.dns.example.com`. */
export function clientIdIn(serverName: string | undefined): string | undefined {
  return serverName?.split(".", 1)[0].toLowerCase() || undefined;
}
