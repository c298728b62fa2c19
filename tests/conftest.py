import pytest


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    # Not at the top: this file is also read under the agent's Python 3.8, which has no numpy.
    from paddlecrew_trainer.digits import write_digits

    folder = tmp_path_factory.mktemp("digits") / "mnist"
    write_digits(folder)
    return folder
