"""Reading known concentrations."""

import numpy as np
import pandas as pd
import pytest
import scipy.io

from jaxfit import InputError, data

EXPECTED = pd.DataFrame({"A": [1.5, 0, 3], "B mg": [2, np.nan, 0.25]}, ["s 1", "s2", "s3"])


@pytest.mark.parametrize(
    "text",
    [
        "sample,A,B mg\ns 1,1.5,2\ns2,0,\ns3,3,0.25\n",
        "\ufeffMy standards\n\nsample;A;B mg\ns 1;1,5;2\ns2;0;NA\n\ns3;3;0,25\nTotal;4,5;2,25\n",
        "\tA\tB mg\ns 1\t1.5\t2\ns2\t0\t\ns3\t3\t0.25\n",
        "the sample,B mg\ns 1,2\ns2,\ns3,0.25\n",
        "sample,note,A,B mg,spare\ns 1,ok,1.5,2,\ns2,,0,,\ns3,redone,3,0.25,\n",
        "the sample;A\ns 1;1,5\ns2;0\ns3;3\n",
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    (tmp_path / "k.csv").write_text(text, "utf-8")
    found = data.read_known(tmp_path / "k.csv")
    wanted = EXPECTED[[name for name in EXPECTED if name in text.replace("NA", "")]]
    assert found.rename_axis(None).equals(wanted)


def test_a_workbook_and_a_mat_file(tmp_path):
    EXPECTED.to_excel(tmp_path / "k.xlsx")
    assert data.read_known(tmp_path / "k.xlsx").rename_axis(None).equals(EXPECTED)
    arrays = {"X": np.ones((3, 2, 2)), "y": EXPECTED.to_numpy(), "one": [1.0, 2, 3]}
    scipy.io.savemat(tmp_path / "k.mat", arrays)
    np.testing.assert_array_equal(data.read_known(tmp_path / "k.mat"), EXPECTED)
    assert data.read_known(tmp_path / "k.mat", "one").to_numpy().tolist() == [[1], [2], [3]]
    with pytest.raises(InputError, match="It holds 'y', 'one'"):
        data.read_known(tmp_path / "k.mat", "X")


def test_a_dataset_keeps_its_labels(shared_data):
    known = data.read_known(shared_data / "dorrit.mat")
    assert (known.shape, known.loc["QAD", "Tryptophan"]) == ((27, 4), 25)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no concentrations"),
        ("s1,1,2\ns2,3,4\n", "row 1 does not name every analyte"),
        ("id,A,B\ns1,1,<0.1\ns2,1,2\n", "row 2, column 3: '<0.1' is text"),
        ("A,id\n1,s1\n2,s2\n", "Put the labels first"),
        ("id,A,B\ns1,1,2\n,3,4\n", "row 3 has no label"),
    ],
)
def test_a_doubtful_table_is_refused(tmp_path, text, words):
    (tmp_path / "k.csv").write_text(text)
    with pytest.raises(InputError, match=words):
        data.read_known(tmp_path / "k.csv")
