import re

import pytest

from tasks.core.errors import UsageError
from tasks.core.workspace import SHIPPED
from tasks.domain.recipes import PRESETS
from tasks.settings.models import model_named, model_names
from tasks.settings.params import load_params
from tasks.settings.policy import load_policy
from tests.drawing import write

PARAMS, GATES = ((SHIPPED / name).read_text(encoding="utf-8") for name in ("params.yaml", "gates.yaml"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_settings_read_the_same_however_they_were_saved(tmp_path, encoding, newline):
    text = PARAMS.replace("labels: {}", "labels: {歪斜: anomalous}").replace("lambda: auto", "lambda: 5e-2")
    write(tmp_path / "params.yaml", text.replace("\n", newline).encode(encoding))
    write(tmp_path / "gates.yaml", GATES.replace("\n", newline).encode(encoding))
    params = load_params(tmp_path)
    assert params.intake.labels == {"歪斜": "anomalous"}
    assert params.values(model_named("tower"), "encoder")["lambda"] == 0.05
    assert load_policy(tmp_path) == load_policy(SHIPPED)


def test_dvc_can_read_settings_that_notepad_saved(empty, delivery):
    write(empty.root / "params.yaml", PARAMS.encode("utf-16"))
    assert empty("ingest", "tiny", delivery)["added"] == 40


def test_a_hand_set_value_beats_tuning_which_beats_the_preset(tmp_path):
    tower = model_named("tower")
    params = load_params(None, {"preset": "smoke", "tower.gan.alpha": 7})
    values = params.values(tower, "gan", tuned={"alpha": 20, "rate": 0.5})
    assert (values["alpha"], values["rate"], values["steps"]) == (7, 0.5, 4)


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_is_valid_for_every_stage(preset):
    params = load_params(None, {"preset": preset})
    for model in map(model_named, model_names()):
        for name, stage in model.family.stages.items():
            assert params.values(model, name).items() >= stage.presets.get(preset, {}).items()


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("lambda: auto", "lamda: auto", "tower.encoder: unknown key 'lamda'. Did you mean 'lambda'?"),
        ("lambda: auto", "lambda: 0,05", "lambda: it should be a valid number"),
        ("lambda: auto", "lambda: -1", "at least 0"),
        ("lambda: auto", "lambda: .nan", "at least 0"),
        ("steps: auto", "steps: true", "should be a number"),
        ("optimizer: auto", "optimizer: sdg", "'adam' or 'sgd'"),
        ("seed: 0", "seed: 0\nseed: 1", "duplicate key"),
        ("seed: 0", "self_approval: true", "belongs in gates.yaml"),
        ("format: 1", "format: 2", "format 2"),
        ("  gan:", "\tgan:", "not valid YAML at line"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, old, new, says):
    write(tmp_path / "params.yaml", PARAMS.replace(old, new, 1))
    with pytest.raises(UsageError, match=f"^params.yaml.*{re.escape(says)}"):
        load_params(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("auc: 0.95", "acu: 0.95", "Did you mean 'auc'?"),
        ("auc: 0.95, ", "", "must be a floor for auc"),
        ("auc: 0.95", "auc: ", "valid number"),
        ("auc: 0.95", "auc: false", "should be a number"),
        ("auc: 0.95", "auc: 0,95", "unknown key 95"),
        ("auc: 0.95", "auc: .nan", "finite"),
        ("floors", "flors", "Did you mean 'floors'?"),
        ("false_alarms: 0.15", "false_alarms: 15", "stops nothing"),
        ("margin: 0.01", "margin: 2", "stops nothing"),
        ("tower:", "towers:", "Did you mean 'tower'?"),
        ("self_approval: false", "self_approval: flase", "boolean"),
    ],
)
def test_a_wrong_gate_is_never_ignored(tmp_path, old, new, says):
    write(tmp_path / "gates.yaml", GATES.replace(old, new, 1))
    with pytest.raises(UsageError, match=f"^gates.yaml.*{re.escape(says)}"):
        load_policy(tmp_path)
