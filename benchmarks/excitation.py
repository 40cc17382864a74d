"""The paper's detector with and without its SE blocks, on a trial's budget. Run `accuracy.py cplid` first."""

from harness import detector_ap50, options, save, train

from models.insulator import config, recipes
from models.insulator.predictor import InsulatorPredictor
from models.packs import Pack

parser = options(__doc__)
parser.add_argument("--steps", type=int, default=config.Paper().steps // 5)
arguments = parser.parse_args()
packs = {split: arguments.work / f"cplid/stages/insulator/{split}.pack" for split in ("train", "val")}
scores = {}
for name, excited in (("with SE", True), ("without SE", False)):
    settings = config.Paper(steps=arguments.steps, squeeze_excitation=excited)
    model = train(recipes.paper, settings, arguments.work / "excitation", **packs)
    scores[name] = detector_ap50(InsulatorPredictor.load(model), Pack(packs["val"]))
save(arguments.results, "excitation", {"steps": arguments.steps, "validation_ap50": scores})
