import gzip
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from made_up_data import idx_bytes

from unconfound.data.idx import read_idx
from unconfound.errors import UnconfoundError

any_array = arrays(np.uint8, array_shapes(min_dims=1, max_dims=4, min_side=0, max_side=5))


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "file").write_bytes(content)
        return read_idx(tmp_path / "file")

    return read


@given(any_array, st.booleans())
def test_arrays_come_back_as_they_were(read, array, packed):
    content = idx_bytes(array)
    found = read(gzip.compress(content) if packed else content)
    assert found.dtype == np.uint8 and np.array_equal(found, array)


@given(any_array, st.booleans(), st.data())
def test_a_file_cut_anywhere_is_refused(read, array, packed, data):
    content = gzip.compress(idx_bytes(array)) if packed else idx_bytes(array)
    with pytest.raises(UnconfoundError, match="idx file"):
        read(content[: data.draw(st.integers(0, len(content) - 1))])


@given(st.sampled_from([b"", b"\0\0\x08\x01", b"\0\0\x08\x03", b"\x1f\x8b\x08"]), st.binary())
def test_other_bytes_are_refused_or_are_what_they_say(read, start, rest):
    try:
        found = read(start + rest)
    except UnconfoundError:
        return
    assert idx_bytes(found) == start + rest


def test_sizes_are_big_endian_and_values_in_row_order(read):
    assert read(b"\0\0\x08\x02\0\0\0\x02\0\0\0\x03abcdef").tolist() == [
        [97, 98, 99],
        [100, 101, 102],
    ]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (struct.pack(">3sB3I", b"\0\0\x08", 3, 2**31, 28, 28), "claims more than"),
        (b"\0\0\x0d\x01\0\0\0\x01abcd", "unsigned bytes"),
        (b"\0\0\x08\x01\0\0\0\x01ab", "length does not match"),
    ],
)
def test_errors_give_the_reason(read, content, reason):
    with pytest.raises(UnconfoundError, match=reason):
        read(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UnconfoundError, match=r"absent.*no such file"):
        read_idx(tmp_path / "absent")
