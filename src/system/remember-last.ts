/** Caches the latest result, for a function that is called with the same argument many times in a row. */
export function rememberLast<Key, Value>(compute: (key: Key) => Value): (key: Key) => Value {
  let last: { key: Key; value: Value } | undefined;
  return (key) => (last !== undefined && last.key === key ? last : (last = { key, value: compute(key) })).value;
}
