import dataclasses
import shutil

import numpy as np
import pytest

from paddlecrew_trainer.checkpoint.store import read_checkpoint
from paddlecrew_trainer.engines.pserver.table_files import SHARDS, convert_tables, filled_shards, read_table
from paddlecrew_trainer.errors import TrainerError
from tests.trainer.conftest import FORMAT_1


def write_format_1(folder, lines, optimizer):
    """A checkpoint with one line, that of row 3, in each table."""
    for table, line in enumerate(lines):
        (folder / f"tables/{table:03d}").mkdir(parents=True)
        (folder / f"tables/{table:03d}/part-000-00003").write_text(line and f"3 0 0 0.3 3 0 {line}\n")
    stored = read_checkpoint(FORMAT_1 / "two-pservers")
    return dataclasses.replace(stored, folder=folder, run={"--optimizer": optimizer})


def test_each_weight_of_format_1_keeps_its_own_unbiased_moments(tmp_path):
    # The first weight has had three steps, and the other two have had two.
    line = "1 0.542 0.00899100 0.6561 0.996006 2 3 0.76 0.95 0.011994 0.013993 0.729 0.997003"
    convert_tables(write_format_1(tmp_path / "old", [line], "adam"), [3], tmp_path)
    assert read_table(tmp_path, 0, (4, 3))[3].tolist() == [1, 2, 3]
    first, second = np.split(read_table(tmp_path, 1, (4, 9))[3, 1:], 2)
    np.testing.assert_allclose(first, (1 - 0.9**2) * np.array([1, 2, 4, 5]), rtol=1e-5)
    np.testing.assert_allclose(second, (1 - 0.999**2) * np.array([1, 3, 6, 7]), rtol=1e-3)


def test_rows_that_were_never_used_stay_absent_and_those_with_no_step_get_no_moments(tmp_path):
    line = "1 0 0 0.9 0.999 2 0 0 0.9 0.999"
    convert_tables(write_format_1(tmp_path / "old", [line, ""], "adam"), [2, 2], tmp_path / "new")
    assert [len(list(table.iterdir())) for table in (tmp_path / "new").iterdir()] == [SHARDS] * 4
    saved = [[file.read_text() for file in filled_shards(tmp_path / "new", table)] for table in range(4)]
    assert saved == [["3 0 0 0 0 0 1 2\n"], [], ["3" + " 0" * 12 + "\n"], []]


def test_format_1_has_the_eleventh_embedding_in_its_third_table(tmp_path):
    lines = [f"{embedding} 0" for embedding in (0, 1, 10, *range(2, 10))]
    convert_tables(write_format_1(tmp_path / "old", lines, "sgd"), [2] * 11, tmp_path)
    assert [read_table(tmp_path, table, (4, 2))[3, 0] for table in range(11)] == list(range(11))


def test_a_stray_file_is_not_read_as_rows_and_a_shard_of_another_checkpoint_is_refused(tmp_path):
    tables = shutil.copytree(FORMAT_1 / "pserver/tables", tmp_path / "tables")
    (tables / "000/.DS_Store").write_text("a file browser's")
    np.testing.assert_equal(read_table(tables, 0, (14, 4)), read_table(FORMAT_1 / "pserver/tables", 0, (14, 4)))
    shutil.copy(FORMAT_1 / "two-pservers/tables/000/part-001-00008", tables / "000")
    with pytest.raises(TrainerError, match="000 also has shards of another checkpoint"):
        read_table(tables, 0, (14, 4))


def test_the_dense_table_of_the_first_trainer_is_not_taken_for_moments(tmp_path):
    convert_tables(read_checkpoint(FORMAT_1 / "pserver"), [4], tmp_path)
    np.testing.assert_equal(read_table(tmp_path, 0, (14, 4)), read_table(FORMAT_1 / "pserver/tables", 0, (14, 4)))
    assert len(filled_shards(tmp_path, 1)) == 13
