import numpy as np
import pytest

from unconfound import Classifier
from unconfound.console import verbosity
from unconfound.data.hints import Hints
from unconfound.data.reading import read_labelled
from unconfound.errors import UnconfoundError

pytestmark = pytest.mark.filterwarnings("ignore::unconfound.console.UnconfoundWarning")


@pytest.fixture
def read(tmp_path):
    def read(header, cells, **hints):
        rows = [f"{number}.png\t{cell}" for number, cell in enumerate(cells)]
        (tmp_path / "a.tsv").write_text("\n".join([f"path\t{header}", *rows]))
        return read_labelled(tmp_path / "a.tsv", hints=Hints(**hints))

    return read


def present(examples):
    return [{*np.array(examples.label_names)[row == 1]} for row in examples.labels]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["0,5", "12", "-1,25", ""], [0.5, 12, -1.25]),
        (["1.234,5", "1.000", "NA"], [1234.5, 1000]),
        (["1,234.5", "1,000", "1e-2"], [1234.5, 1000, 0.01]),
        (["0,333", "1,000"], [0.333, 1]),
        (["0,5 kg", "12 kg"], [0.5, 12]),
        (["1 200", "\N{MINUS SIGN}3", "45 %", "1.250"], [1200, -3, 45, 1.25]),
    ],
)
def test_numbers_as_people_save_them(read, cells, values):
    examples = read(
        "site\tMass (kg)", [f"a\t{c}" for c in cells], task="number", label_column="mass"
    )
    assert (examples.labels.tolist(), examples.label_names) == (values, ("Mass (kg)",))


@pytest.mark.parametrize(
    ("cells", "task", "message"),
    [
        (["1.5", "about 3", "2"], "number", "'about 3' on line 3"),
        (["1.5 kg", "300 g"], "number", "'1.5 kg' on line 2"),
        (["1.5", "1e999"], "number", "'1e999' on line 3"),
        (["1,250", "3"], "number", "'1,250' could mark decimals or thousands"),
        ([*(f"{n}.5" for n in range(20)), "?"], None, "'\\?' on line 22"),
        (["0", "0.333", "1"], None, "--task number .* --task classes"),
        (["['a', 'b']"], "classes", "several classes on line 2"),
        (["a"], "regression", "no task 'regression'"),
    ],
)
def test_a_cell_that_does_not_fit_the_task_is_named(read, cells, task, message):
    with pytest.raises(UnconfoundError, match=message):
        read("label", cells, task=task)


def test_many_fractions_are_a_number_and_whole_grades_stay_classes(read, capsys):
    assert read("age", [f"{n},25" for n in range(12)]).task == "number"
    assert read("age\tNotes", [f"{n}.5\tseen" for n in range(12)] + ["NaN"]).task == "number"
    assert read("dose", [f"{n}.5 mg" for n in range(12)]).task == "number"
    assert read("label", ["0.5 mm", "1.5 mm"]).labels.tolist() == ["0.5 mm", "1.5 mm"]
    assert read("label", ["0", "0.5"], task="classes").labels.tolist() == ["0", "0.5"]
    with verbosity(True):
        assert read("grade", "0123").labels.tolist() == list("0123")
    assert "--task number" in capsys.readouterr().err


@pytest.mark.parametrize("both", ["a;b", "a | b", "a,b", "b, a", "['a', 'b']", '["a","b"]'])
def test_several_names_in_a_cell(read, both):
    examples = read("label", ["a", both, "", "b", "No Finding"])
    assert present(examples) == [{"a"}, {"a", "b"}, set(), {"b"}, set()]


def test_a_comma_may_be_part_of_a_name(read):
    names = ["carcinoma, NOS", "carcinoma", "car, red", "car, blue"]
    assert read("label", names).labels.tolist() == names
    assert read("label", ["salt, fine;oil", "oil"]).label_names == ("oil", "salt, fine")
    assert read("label", ["a,b", "a", "b", "salt, fine"]).label_names == ("a", "b", "salt, fine")


def test_columns_of_0_and_1_with_unknowns(read):
    rows = ["1\t1", "0\tNA", "0\t0", "\t"]
    expected = [[1, 1], [0, np.nan], [0, 0]]
    np.testing.assert_array_equal(read("a\tb", rows).labels, expected)
    with_site = [f"north\t{row}" for row in rows]
    for hints in ({"task": "labels"}, {"label_column": "a,b"}):
        examples = read("site\ta\tb", with_site, **hints)
        np.testing.assert_array_equal(examples.labels, expected)
        assert (examples.label_names, list(examples.attributes)) == (("a", "b"), ["site"])
    assert read("a\tb", ["1\t1", "1\t", "\t"]).labels.tolist() == [[1, 1], [1, 0], [0, 0]]


def test_a_row_for_each_label(tmp_path):
    (tmp_path / "a.csv").write_text("path,label\n1.png,a\n2.png,b\n1.png,b")
    assert present(read_labelled(tmp_path / "a.csv", hints=Hints(task="labels"))) == [
        {*"ab"},
        {"b"},
    ]


def test_labels_given_in_python():
    X, several = np.eye(3), Hints(task="labels")
    matrix = read_labelled(X, [[1, 0], [None, 1], [0, 0]])
    np.testing.assert_array_equal(matrix.labels, [[1, 0], [np.nan, 1], [0, 0]])
    for y in ([["a", "b"], ["b"], []], ["a;b", "b", ""]):
        assert present(read_labelled(X, y, hints=several)) == [{"a", "b"}, {"b"}, set()]
    assert read_labelled(X, [1, 2.5, 3], hints=Hints(task="number")).labels.tolist() == [1, 2.5, 3]
    with pytest.raises(UnconfoundError, match="but this one has 2"):
        read_labelled(X, [[1, 0], [2, 1], [0, 0]])


def test_decomposed_labels_come_back_as_they_were_given():
    y = np.array(["cafe\u0301", "the\u0301"] * 10)
    X = np.random.default_rng(0).normal(size=(20, 2)) + 9 * (np.arange(20) % 2)[:, None]
    assert Classifier("erm", epochs=1).fit(X, y).classes_.tolist() == y[:2].tolist()
