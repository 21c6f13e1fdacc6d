import pytest
from hypothesis import given
from hypothesis import strategies as st

from leafwise import LeafwiseError
from leafwise.recipes.load import load_recipe, split_values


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
        ("fast", {}, "default, detector-fusion, dm-mobilenetv3"),
        ("hard-sample", {}, "Did you mean 'hard-samples'"),
        ("default", {"optimizer": "sgd"}, "Did you mean 'optimiser'"),
        ("default", {"optimiser": "rmsprop"}, "Use adadelta, adagrad, adam"),
        ("default", {"stages.1.epochs": 2}, "no setting"),
        ("default", {"dense": "wide"}, "network.dense"),
        ("quick", {"dense": "64"}, "head stage is linear"),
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
    with pytest.raises(LeafwiseError, match=r"veiws.*Did you mean 'views'"):
        load_recipe(path)
    path.write_bytes('description = "我的方案，适用于番茄"\n[[stages]]\nkind = "head"\n'.encode("gbk"))
    assert load_recipe(path).description == "我的方案，适用于番茄"


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("dense", "[64, 32]", (64, 32)),
        ("dense", "64,32", (64, 32)),
        ("dense", "64", (64,)),
        ("dilation", "none", ()),
        ("dilation", "[]", ()),
        ("activation", "ReLU", "relu"),
    ],
)
def test_values_as_people_type_them(key, text, value):
    assert getattr(load_recipe("dm-mobilenetv3", {key: text}).network, key) == value


def test_pretraining_has_settings_of_its_own():
    recipe = load_recipe("leaf-transfer", {"epochs": 2, "pretraining.frozen": 0.8, "pretrain": r"C:\a, b"})
    assert (recipe.stages[0].epochs, recipe.stages[0].frozen) == (2, 1)
    assert (recipe.pretraining.epochs, recipe.pretraining.frozen) == (None, 0.8)
    assert recipe.pretrain_folders == [r"C:\a, b"]
    assert load_recipe("default", {"pretrain": "[a, 'b c']"}).pretrain_folders == ["a", "b c"]


@given(st.lists(st.one_of(st.integers(0, 999), st.lists(st.integers(0, 999))), min_size=1))
def test_grid_values_split_outside_brackets_only(values):
    assert split_values(",".join(map(str, values))) == list(map(str, values))


def test_a_printed_recipe_is_that_recipe(cli, tmp_path):
    listed = {(entry["kind"], entry["name"]) for entry in cli("recipes", "--format", "json").json()}
    assert {("recipe", "hog-svm"), ("study", "leaf-transfer"), ("backbone", "mobilenext")} < listed
    (tmp_path / "leaf-transfer.toml").write_text(cli("recipes", "leaf-transfer").stdout)
    assert load_recipe(tmp_path / "leaf-transfer.toml") == load_recipe("leaf-transfer")
