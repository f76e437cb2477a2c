"""However a model file was saved or damaged, it gives its model or an error with the line."""

import re
import tracemalloc
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import outputs
from samples import cases

from fastsmo import load_libsvm_model, save_libsvm_model

RBF = """svm_type c_svc
kernel_type rbf
gamma 0.5
nr_class 3
total_sv 3
rho 0.25 -0.5 0.125
label 7 -2 4
probA -1 -2 -3
probB 0.1 0.2 0.3
nr_sv 1 1 1
SV
1 0.5 1:1 3:0.25
-1 0.75 2:-1.5
-0.5 -0.75 1:2 2:1e-3
"""
ONE_CLASS = """svm_type one_class
kernel_type polynomial
degree 2
gamma 1
coef0 1
nr_class 2
total_sv 2
rho 3
prob_density_marks -5 -4 -3 -2 -1 1 2 3 4 5
SV
1 3:2
0.5
"""
PRECOMPUTED = """svm_type nu_svr
kernel_type precomputed
nr_class 2
total_sv 2
rho -1
SV
2 0:3
-2 0:1
"""
LINEAR = """solver_type L2R_L2LOSS_SVC
nr_class 3
label 7 -2 4
nr_feature 3
bias 2
w
1 2 3
0 -1 0.5
4 0 0
0.5 0.25 -1.5
"""
FILES = {"rbf": RBF, "one class": ONE_CLASS, "precomputed": PRECOMPUTED, "linear": LINEAR}
X = np.array([[1.0, 0, 0.25], [0, -1, 2], [3, 1, 0]])


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "model").write_bytes(text.encode() if isinstance(text, str) else text)
        return load_libsvm_model(tmp_path / "model")

    return load


def test_the_values_are_those_that_the_formats_define(load):
    vectors = np.array([[1, 0, 0.25], [0, -1.5, 0], [2, 1e-3, 0]])
    a, b, c = np.exp(-0.5 * np.square(vectors[:, None] - X).sum(axis=2))
    pairs = {(7, -2): a - b - 0.25, (7, 4): (a - c) / 2 + 0.5, (-2, 4): 0.75 * (b - c) - 0.125}
    values = load(RBF).set_params(decision_function_shape="ovo").decision_function(X)
    assert_allclose(values.T, [pairs[-2, 4], -pairs[7, -2], -pairs[7, 4]], atol=1e-14)
    assert_allclose(outputs(load(ONE_CLASS), X), (2 * X[:, 2] + 1) ** 2 + 0.5 - 3)
    assert_allclose(load(PRECOMPUTED).predict(X), 2 * X[:, 2] - 2 * X[:, 0] + 1)
    assert load(LINEAR).coef_.tolist() == [[2, -1, 0], [3, 0.5, 0], [1, 0, 4]]
    assert load(LINEAR).intercept_.tolist() == [0.5, -3, 1]


@cases("text", FILES)
@cases(
    "resave",
    {
        "CRLF": lambda text: text.replace("\n", "\r\n"),
        "CR": lambda text: text.replace("\n", "\r"),
        "BOM": lambda text: "\ufeff" + text,
        "blank lines": lambda text: "\n \n" + text.replace("\n", "\n\n") + "\t\n ",
        "tabs and spaces": lambda text: text.replace(" ", " \t").replace("\n", " \n  "),
        "all": lambda text: "\ufeff\r\n" + text.replace("\n", " \r\n\r\n"),
    },
)
def test_other_ways_to_save_it(text, resave, load):
    assert_array_equal(outputs(load(resave(text)), X), outputs(load(text), X))


@cases("text", FILES)
def test_a_cut_at_any_byte_is_noticed(text, load):
    for end in range(len(text)):
        number = max(len(text[:end].splitlines()), 1)
        # Only within the last line can a cut leave what might be a whole model.
        kinds = (ValueError, UserWarning) if number == text.count("\n") else ValueError
        with (
            warnings.catch_warnings(action="error"),
            pytest.raises(kinds, match=f"line {number}: "),
        ):
            load(text[:end])


@cases("text", FILES)
def test_a_last_line_without_an_end_loads_with_a_warning(text, load):
    with pytest.warns(UserWarning, match=r"line \d+: it has no line end") as caught:
        model = load(text[:-1])
    assert [warning.filename for warning in caught] == [__file__]
    assert_array_equal(outputs(model, X), outputs(load(text), X))


@pytest.mark.parametrize("text, cut", [(RBF, 3), (RBF, 5), (RBF, 17), (LINEAR, 6)], ids=range(4))
def test_a_last_line_that_cannot_be_whole_is_refused(text, cut, load):
    with pytest.raises(ValueError, match=f"line {len(text.splitlines())}: "):
        load(text[:-cut])


def test_a_space_shows_that_the_last_weight_is_whole(load):
    assert_array_equal(load(LINEAR[:-1] + " ").intercept_, load(LINEAR).intercept_)
    with pytest.warns(UserWarning, match="line 14: .* may be truncated"):
        load(RBF[:-1] + " ")


@pytest.mark.parametrize(
    "text, old, new, error",
    [
        (RBF, "c_svc", "svc", "1: svm_type is 'svc'"),
        (RBF, "svm_type", "+1 1:0.5", r"1: no LIBSVM or LIBLINEAR model .* begins with '\+1'"),
        (RBF, "gamma 0.5\n", "", "10: the header ends without gamma"),
        (RBF, "gamma 0.5", "gamma 0,5", "3: '0,5' is not a finite number"),
        (RBF, "gamma 0.5", "gamma -1", "3: gamma is negative"),
        (RBF, "gamma 0.5", "gamma 1\n\ngamma 2", "5: gamma was given already, on line 3"),
        (RBF, "gamma 0.5", "bias 1", "3: 'bias' does not belong"),
        (RBF, "nr_class 3", "nr_class 1", "4: nr_class has '1', not a whole number from 2"),
        (RBF, "total_sv 3", "total_sv 4", "10: nr_sv adds up to 3, but total_sv is 4"),
        (RBF, " 0.125", "", "6: rho should have 3 values, but has 2"),
        (RBF, "0.125", "nan", "6: 'nan' is not a finite number"),
        (RBF, "7 -2 4", "7 -2 7", "7: label names a class twice"),
        (RBF, "7 -2 4", "7 -2 4.5", "7: label has '4.5'"),
        (RBF, "probA -1 -2 -3\n", "", "10: the header ends without probA"),
        (RBF, "nr_sv 1 1 1", "nr_sv 3 1 -1", "10: nr_sv has '-1'"),
        (RBF, "SV\n", "SV ", "11: SV should be alone"),
        (RBF, "-1 0.75", "-1", "13: a support vector should begin with 2 coefficients"),
        (RBF, "-1 0.75", "-1 0.75 1", "13: '1' is not index:value"),
        (RBF, "2:-1.5", "-2:1.5", "13: '-2:1.5' is not index:value"),
        (RBF, "2:-1.5", "2:1:5", "13: '2:1:5' is not index:value"),
        (RBF, "2:-1.5", "2:1e999", "13: '1e999' is not a finite number"),
        (RBF, "2:-1.5", "2:1_5", "13: '1_5' is not a finite number"),
        (RBF, "2:-1.5", "2:1 2:1", "13: the indices should rise"),
        (RBF, "2:-1.5", "9999999999:1", "13: index 9999999999 is beyond"),
        (RBF, "1e-3\n", "1e-3\n1 1\n", "15: the model should have ended"),
        (ONE_CLASS, "rho 3", "rho 3\nlabel 1 -1", "9: label does not belong"),
        (ONE_CLASS, "nr_class 2", "nr_class 3", "6: nr_class should be 2"),
        (PRECOMPUTED, "0:3", "0:0", "7: a precomputed kernel's support vector"),
        (PRECOMPUTED, "0:3", "0:2.5", "7: a precomputed kernel's support vector"),
        (PRECOMPUTED, " 0:3", "", "7: a precomputed kernel's support vector"),
        (LINEAR, "L2R_L2LOSS_SVC", "ONECLASS_SVM", "1: solver_type is 'ONECLASS_SVM'"),
        (LINEAR, "4 0 0", "4 0", "9: there should be 3 weights, not 2"),
        (LINEAR, "bias 2", "bias -1", "10: the model should have ended"),
        (LINEAR, "bias 2", "bias 1.7e308", "10: the weights overflow"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_an_error_gives_the_line_and_the_cause(text, old, new, error, load):
    with pytest.raises(ValueError, match=f"model, line {error}"):
        load(text.replace(old, new, 1))


@cases("data", {"UTF-16": RBF.encode("utf-16"), "binary": bytes(range(128, 256)) * 1000})
def test_other_files_get_a_short_error(data, load):
    with pytest.raises(ValueError, match=r"line 1: no LIBSVM .* in UTF-8 begins with .{,160}$"):
        load(data)


@cases("text", FILES)
def test_no_number_decides_how_much_memory_is_taken(text, load):
    load(text)  # whatever this imports or caches is not counted
    variants = [
        text[: number.start()] + huge + text[number.end() :]
        for number in re.finditer(r"(?<=[ :\n])\d+(?=[ :\n])", text)
        for huge in ["100000", "2147483647"]
    ]
    variants.append(text.replace("sv 3", "sv 2000000002").replace("sv 1 ", "sv 2000000000 "))
    tracemalloc.start()
    try:
        for variant in variants:
            load_or_refuse(load, variant)
        assert tracemalloc.get_traced_memory()[1] < 300_000
    finally:
        tracemalloc.stop()


def test_a_vast_index_costs_no_memory_in_prediction_either(load):
    model = load(RBF.replace(" 3:", " 2000000000:"))
    rows = sp.csr_array(X)
    rows = sp.csr_array((rows.data, np.take([0, 1, 1999999999], rows.indices), rows.indptr))
    tracemalloc.start()
    try:
        assert_allclose(outputs(model, rows), outputs(load(RBF), X))
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def load_or_refuse(load, data):
    try:
        return load(data)
    except ValueError as error:
        assert re.search(r"model, line [1-9]\d*: .{10,300}\.$", str(error)), data
        return None


WORDS = [
    b"",
    b"0",
    b"-1",
    b"1",
    b"2",
    b"3",
    b"0.5",
    b"1e308",
    b"-1e-320",
    b"nan",
    b"inf",
    b"9" * 5000,
]
WORDS += [b":", b"0:1", b"5:", b"\n", b"\r", b"\0", b"\xff", "\u0663".encode(), b"SV", b"w"]
WORDS += [b"linear", b"sigmoid", b"precomputed", b"one_class", b"MCSVM_CS", b"L2R_L2LOSS_SVR"]


def damaged(data, random):
    """Some bytes, words or lines are replaced, dropped, repeated or swapped."""
    for _ in range(random.integers(1, 4)):
        pattern = [rb"(?s).", rb"[^\s:]+|[\s:]", rb".*\n|.+"][random.integers(3)]
        parts = re.findall(pattern, data) or [b""]
        i, j = random.integers(len(parts), size=2)
        match random.integers(4):
            case 0:
                parts[i], parts[j] = parts[j], parts[i]
            case 1:
                parts.insert(i, parts[j])
            case _:
                parts[i] = WORDS[random.integers(len(WORDS))]
        data = b"".join(parts)
    return data


@pytest.mark.filterwarnings("ignore:.*no line end")
@cases("text", FILES)
def test_fuzz(text, load, tmp_path):
    random, n_loaded = np.random.default_rng(0), 0
    for _ in range(1000):
        if not (model := load_or_refuse(load, data := damaged(text.encode(), random))):
            continue
        width = getattr(model, "n_features_in_", None) or model.shape_fit_[1]
        if width > 1000:
            continue
        rows = random.standard_normal((5, width))
        try:
            with np.errstate(all="ignore"):
                expected = model.predict(rows)
                save_libsvm_model(model, tmp_path / "again")
        except ValueError as error:
            assert "float64" in str(error), data
            continue
        assert_allclose(
            load_libsvm_model(tmp_path / "again").predict(rows), expected, err_msg=str(data)
        )
        n_loaded += 1
    assert n_loaded > 20
