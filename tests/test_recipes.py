import pytest

from leafwise import LeafwiseError
from leafwise.recipes.load import load_recipe


def test_settings_by_short_and_full_key():
    recipe = load_recipe(
        "thorough", {"epochs": "3", "network.size": "96", "pretrained": "false", "stages.0.frozen": 0}
    )
    stage = recipe.stages[0]
    assert (stage.epochs, stage.frozen, recipe.network.size, recipe.network.pretrained) == (3, 0, 96, False)


@pytest.mark.parametrize(
    ("recipe", "settings", "message"),
    [
        ("default", {"epoch": 3}, "Did you mean 'epochs'"),
        ("default", {"size": "big"}, "network.size"),
        ("default", {"learning_rate": "nan"}, "learning_rate"),
        ("quick", {"learning_rate": 1}, "no setting"),
        ("fast", {}, "default, quick, thorough"),
    ],
)
def test_mistakes_are_named(recipe, settings, message):
    with pytest.raises(LeafwiseError, match=message):
        load_recipe(recipe, settings)


def test_a_recipe_saved_by_notepad(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_bytes('[[stages]]\r\nkind = "head"\r\nviews = 2\r\n'.encode("utf-8-sig"))
    assert (load_recipe(path).name, load_recipe(path).stages[0].views) == ("mine", 2)
    path.write_text('[[stages]]\nkind = "head"\nveiws = 2\n')
    with pytest.raises(LeafwiseError, match="veiws"):
        load_recipe(path)
