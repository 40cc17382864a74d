"""Does cleaning help the detector? The drops are rendered. Run `accuracy.py` on cplid and raindrop first."""

from harness import detector_ap50, options, save, train

from models.insulator.predictor import InsulatorPredictor
from models.packs import Pack
from models.raindrop import config, modern
from models.raindrop.predictor import RaindropPredictor
from tasks.families.raindrop.synthetic import with_drops

parser = options(__doc__)
parser.add_argument("--steps", type=int, default=config.Modern().steps // 5)
arguments = parser.parse_args()
stages = arguments.work / "cplid/stages/insulator"
detector, photos = InsulatorPredictor.load(stages / "modern"), Pack(stages / "val.pack")
pairs = {split: arguments.work / f"raindrop/stages/raindrop/{split}.pack" for split in ("train", "val")}


def cleaned_by(share):
    settings = config.Modern(steps=arguments.steps, rendered_share=share)
    restorer = RaindropPredictor.load(train(modern.modern, settings, arguments.work / "cleaning", **pairs))
    return lambda picture, index: restorer.predict([with_drops(picture, index)])[0].picture


scores = {
    "dry": detector_ap50(detector, photos),
    "rendered drops": detector_ap50(detector, photos, with_drops),
    "cleaned, real pairs alone": detector_ap50(detector, photos, cleaned_by(0)),
    "cleaned, renderer seen": detector_ap50(detector, photos, cleaned_by(config.Modern().rendered_share)),
}
save(arguments.results, "cleaning", {"steps": arguments.steps, "validation_ap50": scores})
