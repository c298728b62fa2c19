import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipes.textcnn.dictionaries import read_dictionary


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    file = tmp_path_factory.mktemp("dictionary") / "words.txt"

    def read(text):
        file.write_text(text.replace("=", "\t").replace("|", "\n"))
        return read_dictionary(file, "words")

    return read


@pytest.mark.parametrize(
    "text",
    [
        *(f"a=50|b=7|{name}=57" for name in ("Total", "TOTAL:", "Grand Total", "Summe", "Gesamtergebnis", "Итого", "")),
        "a=50|b=7|合计=57",
        "Sum=57|a=50|b=7",
        "a=1,900|b=1,200|Total=3,100",
        "a=1.900|b=200|Total=2.100",
        "a=1,900.0|b=7.0|Total=1,907.0",
        "a=0,67|b=0,34|Total=1",
        "a=1234000|b=567|Total=1.23E+06",
    ],
)
def test_a_row_that_adds_up_the_counts_is_no_entry(read, text):
    assert read(text) == ["a", "b"]


def test_subtotals_go_too_and_a_word_of_the_same_name_stays(read):
    assert read("a=50|Total=7|Subtotal=57|c=4|Subtotal=4|Total=61") == ["a", "Total", "c"]


@pytest.mark.parametrize(
    "text", ["a=50|b=7|total=3", "a|b|Total", "a=5|total=5|b=1", "a=2|b=1|c=1", "a=9|b=9", "a=0|b=1|c=2|total=3"]
)
def test_an_entry_stays_unless_both_its_name_and_its_count_are_a_sums(read, text):
    assert read(text) == [line.split("=")[0] for line in text.split("|")]


@pytest.mark.parametrize("last", ["Kokku=57", "Total=900"])
def test_a_last_line_that_may_be_either_is_refused_until_its_number_is_removed(read, last):
    with pytest.raises(TrainerError, match=r"line 3 of .* may be a sum.*remove the line if it is one"):
        read(f"a=50|b=7|{last}")
    assert len(read(f"a=50|b=7|{last.split('=')[0]}")) == 3


@settings(max_examples=50)
@given(st.lists(st.integers(1, 10**12), min_size=3, max_size=9), st.sampled_from(["{}", "{:,}", "{:,}.00"]))
def test_a_total_changes_nothing_in_a_list_by_falling_count(read, counts, form):
    text = "|".join(f"w{at}={form.format(count)}" for at, count in enumerate(sorted(counts, reverse=True)))
    assert read(f"{text}|Total={form.format(sum(counts))}") == read(text)


@settings(max_examples=100)
@given(st.lists(st.tuples(st.sampled_from(["a", "b", "c", "sum", ""]), st.text("019.,E+٣", max_size=8)), max_size=4))
def test_any_counts_are_read_or_explained(read, lines):
    try:
        assert set(read("|".join(map("=".join, lines)))) <= {"a", "b", "c", "sum"}
    except TrainerError as error:
        assert "words.txt" in str(error)


@pytest.mark.parametrize(
    "text", ["```|a|b|```", "```tsv|a=5|b=2|Total=7|```|", "~~~ text|a|b|~~~", "\x1b[1;32ma\x1b[0m=5|b=\x1b[m\x1b[K2"]
)
def test_a_fence_or_a_colour_is_no_part_of_a_dictionary(read, text):
    assert read(text) == ["a", "b"]


@pytest.mark.parametrize("text", ["```|a", "a|~~~|~~~~|```", "```=9|a=3", "<pad>|[CLS]|a=5|b=2", "a|b=1"])
def test_what_only_looks_like_a_fence_or_a_caption_stays(read, text):
    assert read(text) == [line.split("=")[0] for line in text.split("|")]


@pytest.mark.parametrize(
    ("text", "fault"),
    [("Words:|```text|a|```", "2 .* fence"), ("```text|a", "1 .* fence"), ("Words|a=5|b=2", "1 .* caption")],
)
def test_text_around_a_dictionary_is_refused(read, text, fault):
    with pytest.raises(TrainerError, match=f"line {fault}"):
        read(text)
