import pytest

from unconfound.cues import Cue, cue_names, register_cue, resolve_cues
from unconfound.errors import UnconfoundError


def test_names_resolve_in_any_case_and_spelling():
    assert resolve_cues(" Color, POSITION,colour,") == ("colour", "position")
    assert resolve_cues(["watermark,noise", "size"]) == ("border", "sharpness", "scale")
    assert resolve_cues("") == ()


def test_a_mistyped_name_gets_a_suggestion():
    with pytest.raises(UnconfoundError, match="Did you mean 'position'"):
        resolve_cues("postion")


def test_only_file_traits_cannot_be_removed():
    assert set(cue_names()) - set(cue_names(removable=True)) == {"file"}


@pytest.mark.parametrize("cue", [Cue("colour", ""), Cue("mood", "", synonyms=("Tint",))])
def test_a_repeated_name_is_refused(cue):
    with pytest.raises(UnconfoundError, match="already names the cue 'colour'"):
        register_cue(cue)
    assert "mood" not in cue_names()
