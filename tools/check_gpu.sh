#!/usr/bin/env bash
# Everything that needs a real GPU: the tests, compute-sanitizer and the benchmarks. Run it after
# `pip install ".[test,bench]"`. Each step leaves a log in the folder named, and a failure does not stop the rest.
#
#   tools/check_gpu.sh [FOLDER [tests] [memcheck] [racecheck] [benchmark] [stress]]
set -uo pipefail
cd "$(dirname "$0")/.."
out="${1:-benchmarks/results/gpu-check}"
steps=("${@:2}")
((${#steps[@]})) || steps=(tests memcheck racecheck benchmark stress)
mkdir -p "$out"

python -c "import torch, geoskel_ops; geoskel_ops.thin(torch.ones(3, 3, device='cuda'))" || exit
python -c "from geoskel_ops import native; print(native.describe())" | tee "$out/info.log"

run_tests() { python -m pytest -q tests/kernels -k cuda; }
run_stress() { python -m pytest -q tests/kernels -k cuda -m stress; }

# Without torch's caching allocator the sanitizer knows the ends of each large buffer. Those of 16 KiB or less share a
# slab, so only the tests' emulator checks theirs.
sanitize() {
  PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool "$1" --error-exitcode 1 --kernel-name kns=run_tasks \
    python -m pytest -q tests/kernels/test_{against_references,distance_transform,soft_minimum,thin}.py \
    -k "cuda and not (any_case or any_mask or large_maps or error_bound or many_levels or single_pixels)"
}
run_memcheck() { sanitize memcheck; }
run_racecheck() { sanitize racecheck; }

run_benchmark() { python benchmarks/loss_speed.py --device cuda --suite main volumes growth --out "$out/speed"; }

failed=()
for step in "${steps[@]}"; do
  "run_$step" 2>&1 | tee "$out/$step.log" || failed+=("$step")
done
((${#failed[@]} == 0)) || { echo "Failed: ${failed[*]}. The logs are in $out." >&2; exit 1; }
