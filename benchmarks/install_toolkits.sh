#!/usr/bin/env bash
# Install Eole and JoeyNMT into a folder, for PYTHONPATH when benchmarks.learning runs them.
set -euo pipefail
install() { python -m pip install --quiet --disable-pip-version-check --target "$folder" "$@"; }
folder=${1:?usage: install_toolkits.sh FOLDER}
# Their own requirements conflict, and would bring another torch. These are what their commands import.
install --no-deps eole==0.6.4 configargparse pyonmttok pyahocorasick rapidfuzz torch-optimi six \
    fastapi==0.115.0 'starlette<0.39' joeynmt==2.3.0 plotly narwhals 'importlib_metadata<9' zipp
install aiohttp uvicorn
