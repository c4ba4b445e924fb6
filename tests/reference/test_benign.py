"""Each excuse is tested both ways: it covers the legal result, and not a wrong one beside it."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

from ireeharness.compiler.tools import compiler_of
from ireeharness.errors import CannotTest
from ireeharness.frontends import builtins
from ireeharness.reference.child import bench, excuses
from ireeharness.reference.job import Job
from ireeharness.reference.xla import XlaReference
from ireeharness.results import Lane, Limits
from ireeharness.trials.lane import run_lane
from ireeharness.workload import Value, values
from ireeharness.workload.spec import BuiltinOptions
from tests.conftest import unsaturated


@pytest.fixture
def explain():
    """What `XlaReference.excuse` does, without the seconds that a child takes to start."""

    def ask(workload, actual, lane=None, relative=False):
        actual = values.parse(actual) if isinstance(actual, str) else Value.of(actual)
        demoted = compiler_of(Lane()).demoted_types((lane or Lane()).compile_flags)
        with bench.opened(Job.of(workload)) as opened:
            excuse = excuses.find(opened, 0, 0, actual, demoted, relative)
        return excuse and excuse.reason

    return ask


def on_iree(workload, driver="local-sync"):
    return run_lane(workload, Lane(driver=driver), Limits()).trial.results[0][0]


@unsaturated
def test_the_public_function_answers_both_ways(case):
    workload, _ = case("float-to-int-overflow")
    assert (
        "out-of-range float"
        in XlaReference().excuse(workload, 0, 0, on_iree(workload, "vmvx"), ()).reason
    )
    workload, _ = case("gather-not-clamped")
    assert XlaReference().excuse(workload, 0, 0, values.parse("3x2xf32=3 4 5 6 0 0"), ()) is None


def test_a_program_that_xla_cannot_run_is_not_judged(case):
    workload, (right,) = case("forall-compiler-crash")
    with pytest.raises(CannotTest, match=r"scf\.forall"):
        XlaReference().excuse(workload, 0, 0, right, ())


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("suffix-scan", "2x5xf32=1 3 6 10 15 10 30 60 100 150"),
        ("slice-then-reverse", "3x4xi32=4 3 2 1 8 7 6 5 12 11 10 9"),
        ("vmvx-sub-fold", "f32=3"),
        ("latent-scatter-race", "4xi32=0 0 255 0"),
    ],
)
def test_real_faults_have_no_excuse(case, explain, name, wrong):
    workload, (right,) = case(name)
    assert explain(workload, wrong) is None
    assert "agrees with XLA" in explain(workload, right.array)


def test_demotion(case, explain):
    workload, _ = case("f64-demoted")
    assert "demotes f64" in explain(workload, on_iree(workload).array)
    assert explain(workload, "f32=1e6") is None
    keeps_f64 = Lane(compile_flags=("--iree-input-demote-f64-to-f32=false",))
    assert explain(workload, "f32=0", keeps_f64) is None


def test_an_overflow_in_f16_is_excused_only_under_the_flag_that_halves_f32(program, explain):
    workload = program(
        """func.func @main(%x: tensor<f32>) -> tensor<f32> {
          %square = stablehlo.multiply %x, %x : tensor<f32>
          %root = stablehlo.sqrt %square : tensor<f32>
          return %root : tensor<f32>
        }""",
        "f32=300",
    )
    halves = Lane(compile_flags=("--iree-input-demote-f32-to-f16",))
    assert "as it is written" in explain(workload, "f16=inf", halves)
    assert explain(workload, "f16=17", halves) is None
    assert explain(workload, "f32=inf") is None


def test_a_cut_i64_is_excused_only_where_the_compiler_demotes(program, explain):
    workload = program(
        """func.func @main(%x: tensor<i32>) -> tensor<i32> {
          %wide = stablehlo.convert %x : (tensor<i32>) -> tensor<i64>
          %square = stablehlo.multiply %wide, %wide : tensor<i64>
          %back = stablehlo.divide %square, %wide : tensor<i64>
          %y = stablehlo.convert %back : (tensor<i64>) -> tensor<i32>
          return %y : tensor<i32>
        }""",
        "i32=65536",
    )
    demotes = Lane(compile_flags=("--iree-input-demote-i64-to-i32",))
    assert "demotes i64" in explain(workload, "i32=0", demotes)
    assert explain(workload, "i32=0") is None


def test_only_the_out_of_range_conversions_are_open(case, explain):
    workload, _ = case("float-to-int-overflow")
    assert "out-of-range float" in explain(workload, "4xi32=1 5 6 7")
    assert explain(workload, "4xi32=2 5 6 7") is None


def test_only_the_divisions_by_zero_are_open(program, explain):
    workload = program(jax.lax.div, "2xi32=6 6", "2xi32=3 0")
    assert "division by zero" in explain(workload, "2xi32=2 77")
    assert explain(workload, "2xi32=3 77") is None


def test_a_sum_that_stalls_is_summation_order(program, explain):
    terms = np.full(1 << 20, 0.1, np.float32)
    workload = program(jnp.sum, terms)
    stalled = np.cumsum(terms)[-1]
    assert abs(stalled / terms.sum() - 1) > 5e-3
    assert "summation order" in explain(workload, stalled)
    assert explain(workload, terms.sum() * np.float32(15 / 16)) is None


def test_a_narrow_matmul_may_round_but_not_drop_terms(program, explain):
    a, b = np.random.default_rng(0).normal(size=(2, 48, 48)).astype(ml_dtypes.bfloat16)
    workload = program(jnp.matmul, a, b)
    products = a[:, :, None] * b[None]
    shuffled = np.zeros_like(a)
    for k in np.random.default_rng(1).permutation(48):
        shuffled += products[:, k]
    assert "summation order" in explain(workload, shuffled)
    assert explain(workload, shuffled - products[:, -1]) is None


def test_cancellation_is_rounding(program, explain):
    x = np.float32(1000) + np.random.default_rng(0).normal(size=64).astype(np.float32)
    workload = program(lambda x: jnp.mean(x * x) - jnp.mean(x) ** 2, x)
    variance = np.float32(x.astype(np.float64).var())
    assert "Rounding" in explain(workload, variance + np.float32(0.15))
    assert explain(workload, variance + 50) is None


def test_rounding_does_not_loosen_exact_values(program, explain):
    workload = program(lambda x: jnp.floor(x * 2 + 1), "3xf32=1 2 3")
    assert explain(workload, "3xf32=3 4 7") is None
    workload = program(lambda x: jnp.argmax(jnp.tanh(x) / 3), "4xf32=0.1 0.7 0.7 0.2")
    assert explain(workload, "i32=2") is None


@pytest.mark.parametrize("stable", [False, True])
def test_ties_are_open_in_an_unstable_sort_alone(program, explain, stable):
    def argsort(keys):
        return jax.lax.sort((keys, jnp.arange(5)), num_keys=1, is_stable=stable)[1]

    workload = program(argsort, "5xi32=7 7 7 1 9")
    assert (explain(workload, "5xi32=3 1 2 0 4") is None) == stable
    assert explain(workload, "5xi32=3 1 1 0 4") is None
    assert explain(workload, "5xi32=4 1 2 0 3") is None


def test_any_of_a_scatters_duplicates_may_win(program, explain):
    workload = program(lambda x, i, u: x.at[i].set(u), "3xi32=0", "3xi32=1 1 2", "3xi32=5 6 7")
    assert "scatter" in explain(workload, "3xi32=0 5 7")
    assert explain(workload, "3xi32=0 11 7") is None
    assert explain(workload, "3xi32=0 5 6") is None


def test_the_generator_is_open_but_not_its_neighbours(program, explain):
    def draw(key):
        _, bits = jax.lax.rng_bit_generator(key, (2,), jnp.uint32)
        return jnp.concatenate([bits, key[:1]])

    workload = program(draw, "4xui32=1 2 3 4")
    assert "random number" in explain(workload, "3xi32=10 20 1")
    assert explain(workload, "3xi32=10 20 2") is None


def test_denormals_may_be_kept(program, explain):
    workload = program(lambda x, y, z: x * y * z * z, "f32=1e-20", "f32=1e-20", "f32=1e19")
    assert "denormal" in explain(workload, "f32=0.01")
    assert explain(workload, "f32=0.5") is None


def test_small_values_are_judged_by_their_own_size_on_request(program, explain):
    terms = np.random.default_rng(0).standard_normal(4096).astype("f") * np.float32(1e-9)
    terms = np.concatenate([terms, -terms[::-1] * np.float32(1 + 1e-6)])
    workload, in_order = program(jnp.sum, terms), np.cumsum(terms)[-1]
    assert "agrees" in explain(workload, "f32=1e-9")
    assert explain(workload, "f32=1e-9", relative=True) is None
    assert "Rounding" in explain(workload, in_order, relative=True)


def test_nan_and_a_wrong_shape_have_no_excuse(program, explain):
    workload = program(jnp.exp, "2xf32=0.5 1.5")
    assert explain(workload, "2xf32=nan 4.481689") is None
    assert explain(workload, "1xf32=1.6487212") is None


@pytest.mark.gate
def test_a_later_step_of_a_stateful_module_with_loops():
    workload = builtins.load("lstm-train", BuiltinOptions(steps=3))
    (loss,) = workload.reference.results(workload)[2]
    assert XlaReference().excuse(workload, 2, 0, loss, ()).agrees
    assert (
        XlaReference().excuse(workload, 2, 0, Value.of(loss.array * np.float32(1.001)), ()) is None
    )
