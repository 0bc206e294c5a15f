"""Threads, forks and imports."""

import os
import sys
from pathlib import Path

import numba
import pytest
from support import PRODUCT, run_python

import sparsecore as sc

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, or forks")
two_cores = pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="needs two cores")


def test_importing_loads_no_heavy_library():
    loaded = run_python("import sys, sparsecore; print(*sys.modules)").split()
    assert not {"numba", "torch", "cupy", "pytest", "scipy", "sparsecore_backends"} & set(loaded)


@pytest.fixture(params=["omp", "workqueue", "tbb"])
def layer(request):
    """The environment for each of Numba's threading layers."""
    if request.param == "omp":
        pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    # pip puts TBB where the loader does not look.
    libraries = Path(sys.prefix, "lib")
    if request.param == "tbb" and not any(libraries.glob("libtbb.so*")):
        pytest.skip("needs the tbb package")
    return {"NUMBA_THREADING_LAYER": request.param, "LD_LIBRARY_PATH": os.fspath(libraries)}


@linux
@two_cores
def test_threads_interrupts_and_forks_beside_the_users_own_prange(layer):
    script = """
import concurrent.futures, os, signal, time, warnings, numba
@numba.njit(parallel=True, nogil=True)
def total(x):
    found = 0.0
    for at in numba.prange(len(x)):
        found += x[at]
    return found
A, X = sc.eye(20_000), np.ones((20_000, 64))
total(X[0]), A @ X
with concurrent.futures.ThreadPoolExecutor(4) as pool:
    own = pool.submit(lambda: {total(X.ravel()) for _ in range(100)})
    print(set(pool.map(lambda _: (A @ X).sum(), range(30))) == own.result())

signal.signal(signal.SIGALRM, signal.default_int_handler)
for turn in range(200):
    try:
        signal.setitimer(signal.ITIMER_REAL, 1e-5 * (1 + turn))
        while True:
            A @ X
    except KeyboardInterrupt:
        pass
from sparsecore_backends._kernels.cpu.runtime import pool
print(pool.shared_pool()._words[pool._OWNED], pool.shared_pool()._words[pool._DOOR], flush=True)

if os.fork() == 0:
    print((A @ X).sum(), flush=True); os._exit(0)
os.wait()
"""
    assert run_python(PRODUCT + script, **layer).split() == ["True", "0", "0", "1280000.0"]


@two_cores
def test_nothing_but_our_own_threads_is_started_or_set():
    script = """
import os, numba
before = dict(os.environ)
product()
print(dict(os.environ) == before, numba.np.ufunc.parallel._is_initialized)
"""
    assert run_python(PRODUCT + script) == "True False"


@linux
def test_a_pool_of_many_threads_keeps_its_size():
    script = """
import os, numba
product()
os.environ["NUMBA_NUM_THREADS"] = "16"
numba.config.reload_config()
print({float(product()) for _ in range(200)}, len(os.listdir("/proc/self/task")))
"""
    limits = {"NUMBA_NUM_THREADS": "7", "OMP_NUM_THREADS": "16", "OPENBLAS_NUM_THREADS": "1"}
    assert run_python(PRODUCT + script, **limits) == "{1600000.0} 7"


@linux
@two_cores
def test_idle_helpers_sleep():
    script = """
import time
product(), time.sleep(0.1)
before = time.process_time()
time.sleep(0.5)
print(time.process_time() - before)
"""
    assert float(run_python(PRODUCT + script, OPENBLAS_NUM_THREADS="1")) < 0.05


@linux
@two_cores
def test_torch_lends_its_own_threads():
    script = """
        import os, torch, sparsecore as sc
        a, x = sc.eye(100_000, backend="torch"), torch.ones(100_000, 16) + 1
        before = len(os.listdir("/proc/self/task")), torch.get_num_threads()
        print((a @ x).sum().item(), before == (len(os.listdir("/proc/self/task")), torch.get_num_threads()))
    """
    assert run_python(script, OPENBLAS_NUM_THREADS="1") == "3200000.0 True"


@linux
@two_cores
@pytest.mark.parametrize("binding", [{"OMP_PROC_BIND": "true"}, {"GOMP_CPU_AFFINITY": "{} {}"}], ids=str)
def test_torch_keeps_its_threads_when_they_are_bound_to_cores(binding):
    script = """
        import torch, sparsecore as sc
        from sparsecore_backends._kernels.cpu.runtime.pool import Pool
        asked, entrance = set(), Pool.entrance
        Pool.entrance = lambda pool, threads, openmp: asked.add(threads) or entrance(pool, threads, openmp)
        torch.set_num_threads(2)
        print((sc.eye(100_000, backend="torch") @ torch.ones(100_000, 16)).sum().item(), asked)
    """
    binding = {name: value.format(*os.sched_getaffinity(0)) for name, value in binding.items()}
    assert run_python(script, **binding) == "1600000.0 {2}"


@linux
def test_a_fork_while_another_thread_makes_a_first_call_leaves_the_child_able_to_make_it():
    script = """
import os, signal, sys, threading, time
pending, arrived = set(), threading.Event()
def dawdle(event, args):
    if event == "import" and args[0] in pending:
        pending.clear(), arrived.set(), time.sleep(0.1)
sys.addaudithook(dawdle), signal.alarm(120)
sys.unraisablehook = print
for module, call in {
    "sparsecore_backends._base.identity": lambda: sc.eye(2),
    "numba.core.typing": product,
    "scipy.sparse.linalg._dsolve.linsolve": lambda: sc.linalg.solve(sc.eye(2), np.ones(2)),
    "opt_einsum.helpers": lambda: sc.einsum("i,i,i", *np.ones((3, 2))),
}.items():
    pending.add(module), arrived.clear()
    (thread := threading.Thread(target=call)).start()
    assert arrived.wait(60), module
    if os.fork() == 0:
        signal.alarm(60), call(), os._exit(0)
    print(os.wait()[1], flush=True), thread.join()
"""
    assert run_python(PRODUCT + script).split() == ["0"] * 4


@linux
def test_a_forked_child_can_multiply_after_its_parent():
    script = "import os\nproduct()\nif os.fork() == 0:\n    print(product(), flush=True); os._exit(0)\nos.wait()"
    assert run_python(PRODUCT + script) == "1600000.0"


@linux
def test_a_child_may_be_the_first_to_import_sparsecore():
    script = f"""
        import os, numba
        numba.get_num_threads()
        if os.fork() == 0:
            exec({PRODUCT!r}); print(product(), flush=True); os._exit(0)
        os.wait()
    """
    assert run_python(script) == "1600000.0"


@linux
@two_cores
@pytest.mark.parametrize(
    ("setup", "limit", "parallel"),
    [("", "2", True), ("", "1", False), ("sc.set_num_threads(1)", "2", False), ("sc.set_num_threads(2)", "1", True)],
)
def test_thread_limits_decide_whether_workers_start(setup, limit, parallel):
    script = f"{setup}\nproduct()\nimport os; print(len(os.listdir('/proc/self/task')))"
    threads = run_python(PRODUCT + script, OMP_NUM_THREADS=limit, OPENBLAS_NUM_THREADS="1")
    assert (int(threads) > 1) == parallel


@linux
@pytest.mark.parametrize(
    ("setup", "limit", "threads"), [("", "", "3"), ("", "4", "4"), ("sc.set_num_threads(4)", "", "4")]
)
def test_a_cpu_quota_limits_the_pool_unless_a_count_is_given(setup, limit, threads):
    script = f"""
import os
from sparsecore._validate import cgroups
cgroups.cpu_limits = lambda process: [2.5, 8.0]
{setup}
product()
print(len(os.listdir("/proc/self/task")))
"""
    limits = {"NUMBA_NUM_THREADS": "64", "OMP_NUM_THREADS": limit, "OPENBLAS_NUM_THREADS": "1"}
    assert run_python(PRODUCT + script, **limits) == threads


@two_cores
def test_numba_thread_count_is_left_alone():
    script = "import numba; numba.set_num_threads(1); product(); print(numba.get_num_threads())"
    assert run_python(PRODUCT + script) == "1"


@pytest.mark.parametrize(("count", "error"), [(0, ValueError), (1.5, TypeError)])
def test_a_bad_thread_count_is_refused(count, error):
    with pytest.raises(error, match="set_num_threads"):
        sc.set_num_threads(count)
