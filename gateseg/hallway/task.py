"""The hallway task's entry in `gateseg.tasks`."""

from gateseg.tasks import Task

TASK = Task(
    name="hallway",
    noun="hallway",
    advice="Give a hallway model, such as the bundled hallway.",
    recipe="hallways",
    sources={"hallways": "gateseg.hallway.source:Hallways"},
    objective="gateseg.hallway.training.objective:HallwayObjective",
    predictor="gateseg.hallway.predictor:HallwayPredictor",
    predictions=("directions.jsonl", "masks", "range"),
    benchmark="gateseg.hallway.navigator:Navigator",
    flight="gateseg.hallway.fly:navigate",
    options=frozenset({"speed", "goal", "max_yaw_rate"}),
    commands={"hallway": "gateseg.cli.hallway:app"},
)
