import json

import pytest
import torch
from safetensors.torch import load_file, save_file

from models import training
from models.folders import WEIGHTS, ModelError, model_digest
from models.insulator.batches import Truth
from models.insulator.rcnn import RCNN
from models.insulator.spec import InsulatorSpec
from models.layers import SqueezeExcitation
from models.pretrained import backbone
from models.raindrop.predictor import RaindropPredictor, RaindropSpec
from models.run import NotANumber, Run, TrainingError
from tasks.settings.models import model_named
from tasks.settings.params import load_params


def test_a_loss_that_is_no_number_stops_training(tmp_path):
    with pytest.raises(NotANumber, match="the critic loss became nan at step 1"):
        training.fit(
            Run(), tmp_path, steps=3, networks=[], optimizers=[], step=lambda _: {"critic": torch.tensor(torch.nan)}
        )


def test_every_sample_is_drawn_once_a_pass():
    drawn = [sample for step in range(7) for sample in training.draw(Run(), step, population=7, batch=3)]
    assert [sorted(drawn[start : start + 7]) for start in (0, 7, 14)] == [list(range(7))] * 3


def test_a_new_excitation_block_changes_nothing():
    features = torch.randn(2, 32, 4, 4)
    assert torch.equal(SqueezeExcitation(32)(features), features)


def test_a_model_that_no_longer_gives_its_answer_does_not_load(tmp_path):
    RaindropPredictor(RaindropSpec(recipe="modern", width=16)).save(tmp_path)
    digest, tensors = model_digest(tmp_path), load_file(tmp_path / WEIGHTS)
    save_file(tensors | {"network.offset.bias": torch.ones(12)}, tmp_path / "other")
    (tmp_path / "other").replace(tmp_path / WEIGHTS)
    assert model_digest(tmp_path) != digest
    with pytest.raises(ModelError, match="no longer gives the answer"):
        RaindropPredictor.load(tmp_path)
    (tmp_path / "model.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(ModelError, match="newer Linewarden"):
        RaindropPredictor.load(tmp_path)


def test_an_unknown_backbone_is_an_error():
    with pytest.raises(TrainingError, match="no backbone named"):
        backbone("resnet18.mistyped", pretrained=True)


def test_the_full_detector_is_densenet_169_and_runs_forward_and_back():
    full = load_params(None, {"preset": "full"}).values(model_named("insulator"), "paper")
    sizes = {key: full[key] for key in ("backbone", "width", "blocks", "squeeze_excitation")}
    anchors = {"anchor_sizes": [[16], [32], [64]], "anchor_ratios": [0.5, 2]}
    network = RCNN(InsulatorSpec(recipe="paper", classes=["a"], proposals=8, **sizes, **anchors))
    losses = network.losses(torch.rand(2, 3, 64, 64), [Truth(torch.tensor([[8.0, 8, 40, 56]]), torch.tensor([0]))] * 2)
    sum(losses.values()).backward()
    assert [len(block[-1]) for block in network.pretrained_part] == [6, 12, 32, 32]
    assert all(block.excite.weight.grad.abs().sum() > 0 for block in network.detector.backbone.excitations)


def counted_fit(run, out, steps=40):
    network, taken = torch.nn.Linear(1, 1), []
    optimizer = torch.optim.SGD(network.parameters(), 0.1)

    def step(index):
        taken.append(optimizer.param_groups[0]["lr"])
        return {"loss": torch.zeros(())}

    training.fit(run, out, steps=steps, networks=[network], optimizers=[optimizer], step=step, judge=lambda: 0.5)
    return taken, json.loads((out / "curves.json").read_text())


def test_a_trial_takes_its_share_of_the_steps_through_the_whole_schedule(tmp_path):
    watched = []
    rates, _ = counted_fit(Run(share=0.25, watch=watched.append), tmp_path, steps=160)
    assert (rates, watched) == (counted_fit(Run(), tmp_path)[0], [0.5])


def test_an_untuned_part_trains_once_and_in_full_for_trials_and_the_final_run(tmp_path):
    runs = Run(share=0.2, common=tmp_path), Run(share=0.2, common=tmp_path), Run(common=tmp_path)
    results = [counted_fit(run.untuned({"width": 8}), tmp_path) for run in runs]
    assert [len(taken) for taken, _ in results] == [40, 0, 0]
    assert results[2][1] == results[0][1]
    assert len(counted_fit(runs[0].untuned({"width": 16}), tmp_path)[0]) == 40


def test_the_curves_of_a_later_part_go_on_from_the_earlier_ones(tmp_path):
    counted_fit(Run().part("first", 0, 80), tmp_path)
    for _ in range(2):
        _, curves = counted_fit(Run().part("second", 40, 80), tmp_path)
    assert [step for step, _ in curves["validation"]] == list(range(5, 85, 5))
