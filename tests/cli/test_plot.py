from types import SimpleNamespace

import pytest

from paddlecrew.cli.commands.plot import plot
from paddlecrew.client.errors import InvalidError
from paddlecrew.client.metrics.plot import new_figure


def test_a_plot_replaces_an_earlier_plot_but_a_picture_of_the_users_only_when_named(tmp_path, monkeypatch):
    def draw(output=None):
        plot.__wrapped__(SimpleNamespace(plot=lambda *_, **__: new_figure()), ["mnist"], output=output)

    monkeypatch.chdir(tmp_path)
    new_figure().savefig(picture := tmp_path / "mnist.png")
    mine = picture.read_bytes()
    with pytest.raises(InvalidError, match=r"mnist\.png exists.*-o"):
        draw()
    assert picture.read_bytes() == mine
    for output in (picture, None, tmp_path / "a.svg", tmp_path / "a.pdf"):
        draw(output)
    assert picture.read_bytes() != mine
