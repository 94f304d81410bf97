/** `[keys]`, read and checked. No message here may quote a secret. */
import type { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import { placeholderFault } from "../../config/secrets.ts";
import { originOf } from "../../config/supplied.ts";
import { nameFromText, nameToText } from "../../wire/name.ts";
import type { SharedSecret } from "../../wire/tsig.ts";
import { RecordType } from "../../wire/types.ts";
import { type UpdateGrant, parseNamePattern } from "./grant.ts";

export interface TsigKey extends SharedSecret {
  /** The name that clients sign with, as `nameToText` gives it. */
  name: string;
  grant: UpdateGrant;
}

type KeySettings = Config["keys"][string];

/** 128 bits. Anyone who sees one signed message can try to guess a shorter secret at leisure. */
const LEAST_SECRET_BYTES = 16;
const MAKE_ONE = "`openssl rand -base64 32` makes one";

export function loadKeys(config: Config, problems: Problems): TsigKey[] {
  const keys = new Map<string, TsigKey>();
  for (const [id, settings] of Object.entries(config.keys)) {
    const at = `keys.${id}`;
    const name = problems.attempt(at, () => nameToText(nameFromText(id)));
    const secret = problems.attempt(at, () => secretOf(settings));
    const grant = grantOf(id, settings, problems);
    if (name === undefined || secret === undefined) continue;
    const duplicate = keys.get(name)?.grant.id;
    if (duplicate !== undefined) problems.error(at, `is the same DNS name as keys.${duplicate}; rename one`);
    if (secret.length < LEAST_SECRET_BYTES) problems.warn(at, `the secret is short enough to guess; ${MAKE_ONE}`);
    keys.set(name, { name, algorithm: settings.algorithm, secret, grant });
  }
  config.zone.forEach(({ update_keys: ids }, index) => {
    for (const id of ids.filter((each) => !Object.hasOwn(config.keys, each))) {
      problems.error(`zone[${index + 1}].update_keys`, `there is no [keys] table named ${JSON.stringify(id)}`);
    }
  });
  return [...keys.values()];
}

/** A file or a variable that could not be read has been reported, and gives none. */
function secretOf(settings: KeySettings): Uint8Array | undefined {
  const { secret: text, secret_file, secret_env } = settings;
  if ((text ?? secret_file ?? secret_env) === undefined)
    throw new Error(`needs secret or secret_file or secret_env; ${MAKE_ONE}`);
  if (text === undefined) return undefined;
  const origin = originOf(settings, "secret");
  const base64 = text.replaceAll(/\s/g, "");
  const bytes = Buffer.from(base64, "base64");
  const fault = placeholderFault(text) ?? placeholderFault(bytes.toString("latin1"));
  if (fault !== undefined) throw new Error(`${origin} ${fault}; ${MAKE_ONE}`);
  if (!/^[A-Za-z0-9+/]{2,}={0,2}$/.test(base64)) {
    throw new Error(`${origin} must hold base64 text and nothing else; ${MAKE_ONE}`);
  }
  return Uint8Array.from(bytes);
}

function grantOf(id: string, { names, types }: KeySettings, problems: Problems): UpdateGrant {
  if (types?.includes(RecordType.ANY)) problems.error(`keys.${id}.types`, "to allow any type, leave this setting out");
  const patterns = names && problems.attempt(`keys.${id}.names`, () => names.map(parseNamePattern));
  return { id, names: patterns, types };
}
