# Sourced by the other scripts: installs the locked packages and puts the pinned Bun first on PATH.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export DO_NOT_TRACK=1

install_packages() (
  cd "$root"
  cmp -s bun.lock node_modules/.installed && exit
  pinned=bun@$(sed -n 's/^ *"bun": "\(.*\)".*/\1/p' package.json)
  if command -v npx >/dev/null; then
    npx --yes "$pinned" install --frozen-lockfile
  elif command -v bun >/dev/null; then
    bun x "$pinned" install --frozen-lockfile
  else
    echo "Neither npm nor bun is on PATH. Install one of them and try again."
    exit 1
  fi && cp bun.lock node_modules/.installed
)

install_packages >&2 || exit
export PATH="$root/node_modules/.bin:$PATH"
