#!/usr/bin/env bash
# Runs orchestrations and loads the dashboard, outside the checkout, on the two binaries that users get: the one in this
# machine's archive under dist/, and the one from `git clone` and `go install`. `make test-dist` runs it.
set -euo pipefail
cd "$(dirname "$0")/../.."
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# A subshell, so that its trap stops the node however it ends.
serves_dashboard() (
  "$1" serve --data-dir "$1.data" --listen 127.0.0.1:0 2>"$1.log" &
  trap 'kill $!; wait' EXIT
  for _ in {1..600}; do grep -qs msg=serving "$1.log" && break; sleep 0.1; done
  address=$(sed -n 's/.*msg=serving address=\([^ ]*\).*/\1/p' "$1.log")
  curl --silent --show-error --fail --noproxy '*' "http://${address:?the node did not start}/" | grep '<title>.*Perdure'
)

(cd dist && if command -v sha256sum >/dev/null; then sha256sum -c SHA256SUMS; else shasum -a 256 -c SHA256SUMS; fi)
archives=(dist/perdure_*_"$(go env GOHOSTOS)_$(go env GOHOSTARCH)".tar.gz)
mkdir "$scratch/archive"
tar -xzf "${archives[0]}" -C "$scratch/archive" --strip-components 1
go build -o "$scratch/demo" ./bench/demo

git clone --quiet "$checkout" "$scratch/clone"
(cd "$scratch/clone" && GOBIN=$scratch/installed go install ./node/cmd/perdure)
rm -rf "$scratch/clone"

cd "$scratch"
archive/perdure version | grep -F "commit $(git -C "$checkout" rev-parse --short=12 HEAD)"
for binary in "$scratch"/{archive,installed}/perdure; do
  PERDURE_BIN=$binary ./demo | grep -F "order 17 approved"
  serves_dashboard "$binary"
done
echo PASS
