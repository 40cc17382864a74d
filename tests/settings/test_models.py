from tests.drawing import patches, write
from tests.sites import REVIEWER, TINY_POLICY


def test_a_model_whose_name_is_not_its_familys_has_its_own_records(trained, delivery, tmp_path, monkeypatch):
    monkeypatch.setattr("tasks.settings.models._families_by_model", lambda: {"tiny": "tiny", "north": "tiny"})
    write(trained.root / "gates.yaml", (TINY_POLICY + TINY_POLICY.replace("tiny", "north")))
    write(trained.root / "params.yaml", "recipes: [modern]\nnorth: {modern: {steps: 50}}")
    trained("ingest", "north", patches(tmp_path / "north", 25, seed=1))
    trained("retrain", "north", "--trials", 1)
    trained("approve", "north", 1, "--reason", "fine", actor=REVIEWER)
    trained("predict", "north", delivery, "--out", tmp_path / "predicted")

    status = trained("status")
    assert [(status[name]["champion"], sum(status[name]["photos"].values())) for name in status] == [
        (None, 40),
        (1, 50),
    ]
    assert trained("lineage", "north")["stages"][-1]["settings"]["steps"] == 50
    assert trained("inspect", delivery, "--out", tmp_path / "inspected")["models"] == {"north": 1}
    assert (trained.aliases("north"), trained("audit", "verify")["faults"]) == ({"champion": 1}, [])
