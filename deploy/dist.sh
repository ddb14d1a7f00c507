#!/usr/bin/env bash
# Writes dist/perdure_VERSION_OS_ARCH.{tar.gz,zip} for each OS/ARCH given, and dist/SHA256SUMS. `make dist` runs it.
# The same commit and Go release give the same bytes.
set -euo pipefail
cd "$(dirname "$0")/.."

read -ra texts <<<"$(git ls-files LICENSE ':(glob)*.md' docs | tr '\n' ' ')"
rm -rf dist
mkdir dist
for platform in "$@"; do
  os=${platform%/*} arch=${platform#*/} program=perdure format=tar.gz
  [[ $os != windows ]] || program=perdure.exe format=zip
  binary=bin/dist/${os}_$arch/$program
  CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -buildvcs=true -trimpath -ldflags='-s -w' -o "$binary" ./node/cmd/perdure

  # Go stamps the binary with the commit's tag, or with a version made from its date and hash.
  name=perdure_$(go version -m "$binary" | awk '$1 == "mod" { print $3 }')_${os}_$arch
  git -c tar.umask=022 archive --prefix "$name/" --add-file "$binary" --output "dist/$name.$format" HEAD "${texts[@]}"
  echo "dist/$name.$format"
done

cd dist
if command -v sha256sum >/dev/null; then sha256sum perdure_*; else shasum -a 256 perdure_*; fi >SHA256SUMS
