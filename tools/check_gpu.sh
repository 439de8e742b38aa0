#!/usr/bin/env bash
# Checks everything that needs a real GPU, in under 20 minutes and with no network, and ends with one summary.
#
#   tools/check_gpu.sh [--wheel FILE] [--out FOLDER] [--rehearse] [STEP...]
#
#   --wheel     Takes the kernels from a wheel of these sources, built on any machine and for any Python version
#   --out       Where the summary and the logs go, as they come (default: benchmarks/results/gpu-check)
#   --rehearse  Runs a small form of each step on the CPU
#
# The steps are tests, sanitizer, training, compiled, benchmark, speed and stress, each under ten minutes. The first
# four share the GPU, so on a small one name them one at a time. A failure or a timeout does not stop the rest.
set -uo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
out=$root/benchmarks/results/gpu-check wheel='' device=cuda steps=()
while (($#)); do
  case $1 in
    --wheel) wheel=$(realpath -e "${2:?--wheel needs a file}") && shift || exit 2 ;;
    --out) out=$(realpath -m "${2:?--out needs a folder}") && shift || exit 2 ;;
    --rehearse) device=cpu ;;
    tests | sanitizer | training | compiled | benchmark | speed | stress) steps+=("$1") ;;
    *) sed -n '2,11s/^# \?//p' "$0" >&2 && exit 2 ;;
  esac
  shift
done
((${#steps[@]})) || steps=(tests sanitizer training compiled benchmark speed stress)

cd "$root" && mkdir -p "$out" && scratch=$(mktemp -d) || exit
trap 'rm -rf "$scratch"' EXIT
export PYTHONPATH=$root:$scratch/site${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1 HF_HUB_OFFLINE=1

pytest=(python -m pytest -q -p no:cacheprovider --tb=short --maxfail=30 --continue-on-collection-errors)
on_device="$device and not emulat"
if [[ $device == cuda ]]; then
  tests=$on_device stress=$on_device
  sanitized="$on_device and not (any_case or any_mask or large_maps or error_bound or many_levels or single_pixels)"
  sizes=(--device cuda) suite=(--suite main --seconds 0.2) timing=(--updates 20)
else
  tests="$on_device and worked_values" stress="$on_device and ten_thousand_steps" sanitized="$on_device and test_thin"
  sizes=(--device cpu --width 4 --batch-size 2 --pixels 2000)
  suite=(--suite smoke --seconds 0 --peer eager SciPy MONAI) timing=(--updates 1 --stages 1)
fi

# The summary so far outlives a run that is killed.
note() { tee -a "$scratch/summary" >>"$out/summary.txt"; }
verdict() { printf '%-9s  %-28s  %s\n' "$@" | note; }

stop_jobs_on_interrupt() { trap 'jobs -p | xargs -r kill; wait; exit 130' INT TERM; }

# check NAME SECONDS LOG COMMAND...
check() {
  local name=$1 limit=$2 log=$out/$3.log start=$SECONDS status result=FAILED
  shift 3
  echo "Started $name" >&2
  echo "=== $name: $*" >>"$log"
  # SIGINT lets pytest and the benchmark report what they have.
  timeout --signal=INT --kill-after=5 "$limit" "$@" >>"$log" 2>&1 &
  wait $!
  status=$?
  ((status == 124 || (status == 137 && SECONDS - start >= limit))) && result='TIMED OUT'
  ((status == 0)) && result=passed
  verdict "$result" "$name" "$((SECONDS - start)) s; ${log##*/}: $(grep . "$log" | tail -n 1 | cut -c -150)"
  return $status
}

step_tests() { check tests 540 tests "${pytest[@]}" tests/kernels tests/integration/test_monai_unet.py -k "$tests"; }
step_stress() { check stress 100 tests "${pytest[@]}" tests/kernels/test_stress.py -m stress -k "$stress"; }

# Without torch's caching allocator the sanitizer knows the ends of each large buffer. Small ones share a slab, so only
# the tests' emulator checks theirs.
step_sanitizer() {
  local program tool wrapper=()
  program=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer)
  for tool in memcheck racecheck; do
    if [[ $device == cuda ]]; then
      [[ $program ]] || { verdict skipped $tool 'compute-sanitizer is neither on PATH nor in CUDA_HOME' && continue; }
      wrapper=("$program" --tool "$tool" --error-exitcode 1 --print-limit 20 --kernel-name kns=geoskel)
    fi
    check $tool 270 sanitizer env PYTORCH_NO_CUDA_MEMORY_CACHING=1 "${wrapper[@]}" "${pytest[@]}" \
      tests/kernels/test_{thin,distance_transform,soft_minimum,against_references}.py -k "$sanitized"
  done
}

# train ARCH VARIANT SECONDS LOG FLAGS...
train() {
  local weights=()
  [[ $1 == geoskeletonnet ]] && weights=(--weights random)
  check "$1, $2" "$3" "$4" python train.py --arch "$1" --data "$scratch/data" --out "$scratch/$1-$2" --steps 6 \
    "${weights[@]}" "${sizes[@]}" "${@:5}" --protocol shapes # The other protocol's matcher is tied to one Python.
}

step_training() {
  train unet2stage paper 105 training --no-compile
  train geoskeletonnet paper 105 training --no-compile
  # One process is enough to start NCCL and wrap the net in DDP.
  WORLD_SIZE=1 RANK=0 LOCAL_RANK=0 MASTER_ADDR=127.0.0.1 MASTER_PORT=0 NCCL_SOCKET_IFNAME=lo GLOO_SOCKET_IFNAME=lo \
    train geoskeletonnet DDP 105 training --no-compile
  train unet2stage best 105 training --no-compile --recipe best
  if python -c 'import importlib.util as u; exit(not u.find_spec("timm"))'; then
    train geoskeletonnet best 105 training --no-compile --recipe best
  else
    verdict skipped 'geoskeletonnet, best' 'timm is not installed'
  fi
}

step_compiled() {
  train geoskeletonnet compiled 200 compiled --compile --stages 1 # Its second stage has the same net.
  train unet2stage compiled 340 compiled --compile
}

step_benchmark() {
  check benchmark 300 speed python benchmarks/loss_speed.py --device $device "${suite[@]}" --out "$out"
  [[ -f $out/loss_speed.md ]] && mv "$out/loss_speed.md" "$scratch/figures-losses"
}

step_speed() {
  local before
  before=$(cat "$out/speed.log" 2>/dev/null | wc -l)
  check 'training speed' 150 speed python benchmarks/training_speed.py --arch geoskeletonnet --data "$scratch/data" \
    --weights random --protocol shapes "${sizes[@]}" --compile "${timing[@]}" --images 2
  tail -n +$((before + 1)) "$out/speed.log" | grep '^update' | sed 's/^/GeoSkeletonNet /' >"$scratch/figures-training"
}

cat >"$scratch/set_up.py" <<'END'
import sys, zipfile
from pathlib import Path

device, scratch, wheel = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
if wheel:  # pip would refuse one built for another Python, although the kernels do not depend on it.
    zipfile.ZipFile(wheel).extractall(scratch / "site")

import torch
from PIL import Image, ImageDraw
from geoskel_ops import native, thin

(scratch / "machine").write_text(f"Python        {sys.version.split()[0]}\n{native.describe()}\n")
for folder, thickness in ("images", 25), ("labels", 1):
    (scratch / "data" / folder).mkdir(parents=True)
    for number in range(40):
        width, height = [(256, 256), (320, 190), (201, 299)][number % 3]
        picture = Image.new("L", (width, height))
        ImageDraw.Draw(picture).line([30, 30 + number, width - 30, height - 30, 60 + number, 120], 255, thickness)
        picture.save(scratch / "data" / folder / f"{number}.png")
print(int(thin(torch.ones(3, 3, device=device)).sum()), "pixel is left of a square on", device)
END

stop_jobs_on_interrupt
mkdir "$scratch/site"
echo "$(date '+%F %T'), on $device: ${steps[*]}" | note
if check 'first call' 60 tests python "$scratch/set_up.py" $device "$scratch" "$wheel"; then
  for step in tests sanitizer training compiled; do
    [[ " ${steps[*]} " == *" $step "* ]] || continue
    (stop_jobs_on_interrupt && "step_$step") &
    [[ $device == cuda ]] || wait
  done
  wait
  for step in benchmark speed stress; do # These need the GPU to themselves.
    [[ " ${steps[*]} " == *" $step "* ]] && "step_$step"
  done
fi
for part in "$scratch"/{machine,figures-losses,figures-training}; do
  [[ -s $part ]] && echo && cat "$part"
done | note

printf '\n%s\n\nThe logs are in %s.\n' "$(<"$scratch/summary")" "$out"
! grep -qE '^(FAILED|TIMED OUT)' "$scratch/summary"
