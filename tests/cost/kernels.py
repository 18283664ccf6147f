"""Kernels of one launch, and their cost columns."""

from tests.support import (
    columns_of,
    kernel,
)

BIG = 'A: T.Buffer((1 << 28,), "{0}"), B: T.Buffer((1 << 28,), "{0}")'
STAGED = """S = T.alloc_buffer((256,), scope="shared")
for k in range(500):
    S[t] = A[k * 256 + t]
    SYNC
    B[g] = B[g] + S[255 - t]
    SYNC"""


def gpu_kernel(body, blocks=4096, threads=256, dtype="float32"):
    head = f'b = T.launch_thread("blockIdx.x", {blocks})\nt = T.launch_thread("threadIdx.x", {threads})\n'
    return kernel(head + f"g = b * {threads} + t\n" + body, BIG.format(dtype))


def cost(text, device="v100"):
    found = columns_of(text, "cost", device=device)
    return {name.removeprefix("cost_"): value for name, value in found.items()}


def holding(words=1, shared_bytes=4, **launch):
    return gpu_kernel(
        f"""L = T.alloc_buffer(({words},), scope="local")
S = T.alloc_buffer(({shared_bytes // 4},), scope="shared")
for k in range(1000):
  for i in T.unroll({words}):
    L[i] = L[i] + S[k] * A[k]
B[g] = L[0]""",
        **launch,
    )
