"""The emulator refuses what a GPU would get wrong."""

import pytest
from emulated.host import run_kernel


@pytest.mark.parametrize(
    ("body", "grid", "parameter", "problem"),
    [
        ("if (threadIdx.x) __shfl_xor_sync(~0u, 1.f, 1);", (1, 1, 1), bytes(8), "a thread left"),
        ("__shfl_xor_sync(~0u, 1.f, threadIdx.x < 9 ? 1 : 2);", (1, 1, 1), bytes(8), "different shuffles"),
        ("__shfl_xor_sync(3u, 1.f, 1);", (1, 1, 1), bytes(8), "part of the warp"),
        ("", (1, 1, 1), bytes(4), "other sizes"),
        ("", (1, 65536, 1), bytes(8), "no GPU has such a grid"),
    ],
)
def test_a_faulty_launch_is_reported(body, grid, parameter, problem):
    with pytest.raises(AssertionError, match=problem):
        run_kernel(f'extern "C" __global__ void faulty(long long) {{ {body} }}', "faulty", grid, 32, [parameter], False)
