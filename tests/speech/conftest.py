import pytest

from paddlecrew_trainer.speech.main import main


@pytest.fixture
def speech(capsys, monkeypatch, tmp_path):
    """Runs paddlecrew-speech in this process, in the test's folder. Returns what it said."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        code = main(list(map(str, arguments)))
        said = capsys.readouterr().err
        assert code == int(fails), said
        return said

    return run
