#!/usr/bin/env bash
# Installs the last commit as users do, each way in a new environment outside the checkout.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
python=$("$checkout/scripts/find-python")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
unset PYTHONPATH

install() {
    "$python" -m venv "$1"
    "$1/bin/python" -m pip install --quiet --constraint "$checkout/constraints.txt" "$2"
}

demo() {
    "$1/bin/softgauge" init "$1-plant"
    "$1/bin/softgauge" demo --workspace "$1-plant" >/dev/null
    "$1/bin/softgauge" doctor --workspace "$1-plant"
}

install git "softgauge[all] @ git+file://$checkout"
demo git

git/bin/python -m pip wheel --quiet --no-deps "git+file://$checkout"
wheel=$(echo "$folder"/softgauge-*.whl)
install wheel "$wheel[all]"
demo wheel

install scoring "$wheel"
scoring/bin/python -c "
from importlib.util import find_spec
assert not any(map(find_spec, ['torch', 'prefect', 'dvc', 'great_expectations', 'optuna', 'dask']))"
export SOFTGAUGE_WORKSPACE=wheel-plant
for sensor in btp loading stockline; do
    scoring/bin/softgauge simulate $sensor --rows 800 --seed 9 -o rows.parquet
    scoring/bin/softgauge predict $sensor rows.parquet -o scoring.csv
    wheel/bin/softgauge predict $sensor rows.parquet -o full.csv
    cmp scoring.csv full.csv
done
scoring/bin/softgauge status
du -sh wheel scoring
