"""Features of small kernels, against values worked out from their definitions."""

import math

import numpy as np
import pytest

import loopcost
from loopcost.extractors.features.tvm.scale import signed_log
from tests import forms
from tests.support import copy_kernel, kernel


def named(text, **options):
    axes = loopcost.itervar_features([text], named=True, log_scale=False, **options)[0]
    return [{row[0]: row[1:] for row in axis} for axis in axes]


def store_rows(text, **options):
    rows = loopcost.per_store_features([text], log_scale=False, **options)[0]
    names = loopcost.per_store_names(options.get("buffers", 5))
    return [dict(zip(names, row.tolist(), strict=True)) for row in rows]


def test_itervar_of_a_matmul():
    block, thread, _, k, j, _ = named(forms.FLATTENED)
    assert block["_attr_"] == [16, 1, 16, 4096, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]
    assert list(k)[3:] == ["A_0", "B_0", "C.local_1", "C.local_2"]
    # stride, mod, count, reuse, thread count, thread reuse
    assert k["B_0"] == [32, -1, 32, 1, 0, 0]
    assert thread["A_0"] == [0, -1, 8, 32, 1, 8]
    assert block["A_0"] == [8, -1, 128, 32, 16, 1]
    assert (k["_arith_"], j["_arith_"]) == ([0, 0, 0], [1, 1, 0])


def test_flattened_itervar_is_the_named_form_end_to_end():
    axes = loopcost.itervar_features([forms.FLATTENED], named=True)[0]
    values = [value for axis in axes for row in axis[1:] for value in row[1:]]
    np.testing.assert_allclose(loopcost.itervar_features([forms.FLATTENED])[0], values)
    assert axes[0][1][1:3] == pytest.approx([np.log2(17), 1])


@pytest.mark.parametrize("form", ["realized", "blocks", "module"])
def test_every_form_gives_the_itervar_and_curve_of_the_flattened_one(form):
    texts = [forms.FLATTENED, forms.MATMULS[form]]
    assert named(texts[1]) == named(texts[0])
    np.testing.assert_array_equal(*loopcost.curve_features(texts))


@pytest.mark.parametrize(
    ("index", "strides"),
    [
        ("i * 8 + j", [8, 1]),
        ("i // 4 * 64 + j", [1, 1]),
        ("j * -2", [0, -2]),
        ("i // 2 + i * 8 + j", [1, 8]),
    ],
)
def test_itervar_strides_keep_tvms_accidents(index, strides):
    axes = named(kernel(f"for i, j in T.grid(8, 8):\n    B[0] = A[{index}]"))
    assert [axis["A_0"][0] for axis in axes] == strides


def test_a_relaunched_virtual_thread_is_one_axis():
    text = kernel("""
        v = T.env_thread("vthread")
        with T.launch_thread(v, 2):
            for i in range(4):
                T.launch_thread(v, 2)
                B[v * 4 + i] = A[i]
    """)
    assert [(axis["_itervar_"][0], axis["B_0"][0]) for axis in named(text)] == [("v", 4), ("i", 1)]


def test_curve_of_a_copy():
    curves = loopcost.curve_features([copy_kernel(8)], samples=5)[0].reshape(2, 4, 5, 2)
    reuse_by_count, count_by_reuse = curves[0, 0], curves[0, 1]
    assert reuse_by_count.tolist() == [[0, 0], [0, 1], [0, 2], [0, 0], [0, 1]]
    assert count_by_reuse.tolist() == [[3, n] for n in range(5)]


@pytest.mark.parametrize("form", forms.MATMULS)
def test_per_store_of_a_matmul(form):
    result, local = store_rows(forms.MATMULS[form])
    expected = {
        "float_addsub": 4096, "float_mul": 4096, "is_gpu": 1, "blockIdx_x_len": 16, "threadIdx_x_len": 8,
        "outer_prod": 4096, "num_loops": 4, "alloc_size": 16, "alloc_outer_prod": 128,
        "alloc_inner_prod": 32, "auto_unroll_max_step": 64, "unroll_num": 0, "unroll_prod": 4,
    }  # fmt: skip
    assert {name: local[name] for name in expected} == expected
    assert (result["vec_len"], result["vec_type.kPosMixed"], result["float_mul"]) == (4, 1, 0)


def test_per_store_slots_and_intensity():
    [row] = store_rows(kernel("for i, j in T.grid(8, 4):\n    B[i] = B[i] + A[j * 16]"))
    slot = [
        row[f"B0.{name}"]
        for name in ("acc_type.kRead", "bytes", "unique_bytes", "lines", "stride", "reuse_ct")
    ]
    assert slot == [1, 128, 49 * 4, 32, 16, 8]
    assert (row["B1.acc_type.kReadWrite"], row["B1.reuse_ct"], row["B2.bytes"]) == (1, 4, 0)
    assert row["arith_intensity_curve_9"] == pytest.approx(32 / (4 * (8 + 49)))


def test_per_store_options():
    text = copy_kernel()
    assert [store_rows(text, cache_line_bytes=size)[0]["B0.lines"] for size in (64, 128)] == [4, 2]
    assert [len(store_rows(text, buffers=count)[0]) for count in (0, 1, 5, 20)] == [
        74,
        92,
        164,
        434,
    ]
    raw, scaled = (
        loopcost.per_store_features([text], log_scale=scale)[0] for scale in (False, True)
    )
    np.testing.assert_allclose(scaled, np.log2(raw + 1), rtol=1e-6)
    with pytest.raises(loopcost.LoopcostError, match="cache line"):
        loopcost.per_store_features([text], cache_line_bytes=0)


def test_vector_operations_count_each_lane():
    [row] = store_rows(
        kernel(
            "for i in range(8):\n    B[i * 4:i * 4 + 4] = A[i * 4:i * 4 + 4] * T.Broadcast(T.float32(2), 4)"
        )
    )
    assert (row["float_mul"], row["B0.unique_bytes"]) == (32, 128)


ODD_KERNELS = {
    "zero extent": kernel(
        "for i, j in T.grid(4, 0):\n    B[0] = B[0] + A[i]\nfor i in range(4):\n    B[i] = A[i] * A[i]"
    ),
    "negative extent": kernel("for i in range(5, 2):\n    B[i] = A[i] + A[0]"),
    "no store": kernel('for i in range(4):\n    T.tvm_storage_sync("shared")'),
    "no loop": kernel("B[0] = A[0] + A[1]"),
    "empty": "@T.prim_func\ndef main():\n    pass\n",
    "triangle": kernel("for i in range(8):\n    for j in range(i):\n        B[i] = B[i] + A[j]"),
    "unknown call": kernel("for i in range(4):\n    B[i] = T.frobnicate(A[i])"),
    "symbolic": forms.INTRINSICS,
}


@pytest.mark.parametrize("name", ODD_KERNELS)
def test_odd_kernels_have_finite_features(name):
    for family in loopcost.itervar_features, loopcost.curve_features, loopcost.per_store_features:
        assert np.isfinite(family([ODD_KERNELS[name]])[0]).all()


def test_what_odd_kernels_count():
    assert store_rows(ODD_KERNELS["no store"]) == []
    [after_zero] = store_rows(ODD_KERNELS["zero extent"])
    assert (after_zero["float_addsub"], after_zero["float_mul"]) == (0, 4)
    assert store_rows(ODD_KERNELS["unknown call"])[0]["float_otherfunc"] == 4
    assert [axis["_attr_"][0] for axis in named(ODD_KERNELS["triangle"])] == [8, -1]


def test_symbolic_sizes():
    text = kernel("for i in range(n * 2):\n    A[i] = A[i]", "A: T.Buffer((64,)), n: T.int32")
    assert named(text, sizes={"n": 21})[0]["_attr_"][0] == 42
    assert named(text)[0]["_attr_"][0] == 2 * 128


def test_neighbours_in_a_batch_change_nothing():
    texts = [*forms.ALL.values(), *ODD_KERNELS.values()]
    for family in loopcost.itervar_features, loopcost.curve_features, loopcost.per_store_features:
        for text, together in zip(texts, family(texts), strict=True):
            np.testing.assert_array_equal(together, family([text])[0])


def test_the_log_scale_is_the_nearest_float_on_any_processor():
    nearest = np.float32([math.log2(number + 1) for number in range(50_000)])
    np.testing.assert_array_equal(signed_log(np.arange(50_000)), nearest)
    np.testing.assert_array_equal(signed_log(-np.arange(50_000)), -nearest)


def test_an_unreadable_text_is_named():
    with pytest.raises(
        loopcost.LoopcostError, match="text 1: IR line 3, column 12: undefined name"
    ):
        loopcost.curve_features([copy_kernel(), kernel("B[0] = x")])
