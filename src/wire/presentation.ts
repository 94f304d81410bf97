/** Records as master-file text (RFC 1035 §5.1), for people to read. */
import { addressFromBytes, formatAddress } from "./address.ts";
import type { ResourceRecord } from "./message.ts";
import { nameToText, skipPlainName } from "./name.ts";
import { RecordType, typeToText } from "./types.ts";

export function recordToText(record: ResourceRecord): string {
  return `${absolute(record.name)} ${record.ttl} ${typeToText(record.type)} ${dataToText(record)}`;
}

function dataToText({ type, data }: ResourceRecord): string {
  const isAddress = data.length === (type === RecordType.A ? 4 : type === RecordType.AAAA ? 16 : -1);
  if (isAddress) return formatAddress(addressFromBytes(data));
  const holdsName = type === RecordType.CNAME || type === RecordType.PTR || type === RecordType.NS;
  if (holdsName && skipPlainName(data, 0, data.length) === data.length) return absolute(data);
  return `\\# ${data.length} ${data.toHex()}`; // RFC 3597 §5
}

function absolute(name: Uint8Array): string {
  return name[0] === 0 ? "." : `${nameToText(name)}.`;
}
