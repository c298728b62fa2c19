import gzip

import numpy as np
import pytest
from hypothesis import given, seed
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipes.mnist.dataset import encode_idx, read_idx

any_array = arrays(np.uint8, array_shapes(min_dims=1, max_dims=3, max_side=6))


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("idx") / "file"


def test_reads_sizes_as_big_endian_and_data_row_by_row(file):
    file.write_bytes(bytes.fromhex("00000802 00000002 00000003 0102030405ff"))
    assert read_idx(file, 2).tolist() == [[1, 2, 3], [4, 5, 255]]


@seed(1)
@given(array=any_array, zipped=st.booleans())
def test_any_array_comes_back_plain_or_gzipped(file, array, zipped):
    content = encode_idx(array)
    file.write_bytes(gzip.compress(content) if zipped else content)
    np.testing.assert_array_equal(read_idx(file, array.ndim), array, strict=True)


@seed(2)
@given(array=any_array, zipped=st.booleans(), draws=st.data())
def test_a_file_cut_anywhere_is_refused_by_name(file, array, zipped, draws):
    content = gzip.compress(encode_idx(array)) if zipped else encode_idx(array)
    file.write_bytes(content[: draws.draw(st.integers(0, len(content) - 1))])
    with pytest.raises(TrainerError, match=str(file)):
        read_idx(file, array.ndim)


@seed(3)
@given(array=any_array, flip=st.integers(1, 255), draws=st.data())
def test_a_change_to_any_byte_of_the_header_is_refused(file, array, flip, draws):
    content = bytearray(encode_idx(array))
    content[draws.draw(st.integers(0, 3 + 4 * array.ndim))] ^= flip
    file.write_bytes(content)
    with pytest.raises(TrainerError):
        read_idx(file, array.ndim)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"<!DOCTYPE html><title>403</title>", "not an IDX file of unsigned bytes: it starts with b'<!DOCTYPE"),
        (bytes.fromhex("00000801 00000003 0102"), "truncated: its header promises 3 bytes of data and 2 follow"),
        (bytes.fromhex("00000801 00000001 0102"), "too long"),
        (bytes.fromhex("00000801 80000001 0102"), "the limit is 2 GiB"),
        (bytes.fromhex("00000801 00000000"), "holds no data"),
        (bytes.fromhex("00000803 00000001 00000001 00000001 01"), "are images and labels swapped"),
    ],
)
def test_the_error_says_what_is_wrong(file, content, complaint):
    file.write_bytes(content)
    with pytest.raises(TrainerError, match=complaint):
        read_idx(file, 1)
