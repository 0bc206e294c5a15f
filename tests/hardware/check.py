"""`make gpu-check [PARTS=...]`: everything that needs a GPU, from the checkout, with nothing installed.

Each part writes its log and any JSON report into the output folder, and adds a line to `summary.json` there.
"""

import argparse
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import routes

ROOT = Path(__file__).resolve().parents[2]
SECONDS = 470
PROBE = (
    "import torch, sparsecore as sc; sc.get_backend('cupy'); "
    "print(f'{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}, torch {torch.__version__}')"
)


def parts(out):
    workers = ["-n", str(min(8, os.cpu_count()))] if importlib.util.find_spec("xdist") else []
    python, found = sys.executable, {}
    for route in routes.NAMES:
        options = ["--device", "cuda:0", "--report", out / f"conformance-{route}.json", *workers]
        found[route] = [python, "-m", "sparsecore_conformance", f"hardware.routes:{route}", *options]
    found["behaviour"] = [
        python,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "tests/hardware/test_gpu.py",
        *workers,
    ]
    for tool in ("memcheck", "synccheck", "initcheck"):
        workout = [python, "tests/helpers/gpu_workout.py", "hardware.routes:torch_native", "cuda:0"]
        found[tool] = [
            "compute-sanitizer",
            "--tool",
            tool,
            "--error-exitcode=1",
            "--report-api-errors=no",
            *workout,
            *("bfloat16", "float32", "complex128"),
        ]
    found["benchmark"] = [python, "-m", "benchmarks.gpu", "--json", out / "benchmark.json"]
    return found


def search_path():
    """CUDA images lack only array-api-compat, and SciPy carries a copy of it."""
    paths = [ROOT, ROOT / "backends", ROOT / "conformance", ROOT / "tests", ROOT / "tests/helpers"]
    if importlib.util.find_spec("array_api_compat") is None:
        scipy, site = Path(importlib.util.find_spec("scipy").origin).parent, ROOT / "build/gpu-site"
        for copy in scipy.glob("*/array_api_compat"):
            shutil.copytree(copy, site / "array_api_compat", dirs_exist_ok=True)
        paths.append(site)
    return os.pathsep.join([*map(str, paths), *filter(None, [os.environ.get("PYTHONPATH")])])


def run(name, command, out, environment):
    # With its own allocator, torch would hide an access past the end of an array from the sanitizer.
    if command[0] == "compute-sanitizer":
        environment = environment | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    # A part that is cut short must leave neither an earlier report nor an empty one.
    reports = [argument for argument in command if isinstance(argument, Path)]
    for report in reports:
        report.unlink(missing_ok=True)
    start, log = time.monotonic(), out / f"{name}.log"
    with log.open("w") as file:
        command = ["timeout", "--kill-after=5", str(SECONDS), *command]
        status = subprocess.run(command, cwd=ROOT, env=environment, stdout=file, stderr=subprocess.STDOUT).returncode
    for report in reports:
        if report.exists() and not report.stat().st_size:
            report.unlink()
    print(*log.read_text(errors="replace").splitlines()[-40:], sep="\n")
    outcome = {0: "passed", 124: "timed out", 127: "could not start"}.get(status, "failed")
    return {"outcome": outcome, "seconds": round(time.monotonic() - start)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: all of {', '.join(parts(ROOT))}")
    parser.add_argument("--out", type=Path, default=ROOT / "docs/gpu-reports")
    args = parser.parse_args()
    out = args.out.resolve()
    commands, environment = parts(out), os.environ | {"PYTHONPATH": search_path()}
    if unknown := set(args.parts) - set(commands):
        parser.error(f"no part is called {unknown.pop()}; choose from {', '.join(commands)}")
    probe = subprocess.run([sys.executable, "-c", PROBE], cwd=ROOT, env=environment, capture_output=True, text=True)
    if probe.returncode:
        sys.exit(f"gpu-check needs CuPy, a CUDA build of torch and a GPU.\n{probe.stderr.splitlines()[-1]}")
    out.mkdir(parents=True, exist_ok=True)
    path, chosen = out / "summary.json", args.parts or list(commands)
    summary = json.loads(path.read_text()) if path.exists() else {}
    for name in chosen:
        print(f"\n== {name}", flush=True)
        summary[name] = {"hardware": probe.stdout.strip(), **run(name, commands[name], out, environment)}
        path.write_text(json.dumps(summary, indent=1) + "\n")
    print(*(f"\n{name}: {summary[name]['outcome']} in {summary[name]['seconds']} s" for name in chosen), sep="")
    return any(summary[name]["outcome"] != "passed" for name in chosen)


if __name__ == "__main__":
    sys.exit(main())
