#!/usr/bin/env bash
# Check that the README's install lines resolve with the newest uv: in the checkout, and from a git URL and
# a wheel elsewhere. It installs none of the packages; scripts/test-installs.sh does.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"${PYTHON:-python3}" -m venv "$scratch/tools"
"$scratch/tools/bin/pip" install --quiet --disable-pip-version-check uv
PATH="$scratch/tools/bin:$PATH"
uv venv --quiet --python "$scratch/tools/bin/python" "$scratch/venv"
source "$scratch/venv/bin/activate"

readme_line() {
    grep --max-count 1 "^$1" "$root/README.md" | sed 's/ *#.*//'
}

in_checkout=$(readme_line "uv pip install")
cd "$root"
eval "$in_checkout --dry-run --quiet"

elsewhere=$(readme_line "uvx ")
uv build --quiet --wheel --out-dir "$scratch"
cd "$scratch"
sources=("$scratch"/*.whl)
if [[ -d $root/.git ]]; then sources+=("git+file://$root"); fi
for source in "${sources[@]}"; do
    eval "${elsewhere/SOURCE/$source} --dry-run --quiet"
done
echo "The README's install lines resolve with $(uv --version)."
