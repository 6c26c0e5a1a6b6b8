"""The gate task's entry in `gateseg.tasks`."""

from gateseg.tasks import Task

TASK = Task(
    name="gate-edges",
    noun="gate",
    advice="Give a gate detector, such as the bundled general.",
    recipe="quickstart",
    sources={
        "composites": "gateseg.gates.sources.composites:Composites",
        "twins": "gateseg.gates.sources.twins:Twins",
        "recordings": "gateseg.gates.sources.recordings:Recordings",
        "self-labelled": "gateseg.gates.sources.self_labelled:SelfLabelled",
        "venue": "gateseg.gates.venue.source:Venue",
    },
    objective="gateseg.gates.training.objective:GateObjective",
    predictor="gateseg.gates.predictor:GatePredictor",
    predictions=("gates.jsonl", "masks"),
    # A detector flies, and is timed, together with a racing policy.
    benchmark="gateseg.racing.pilot:benchmark",
    flight="gateseg.racing.fly:race",
    options=frozenset({"opening", "prelabels", "track", "policy", "airframe", "mocap", "no_gate_timeout"}),
    unordered=frozenset({"corners", "confidence", "visible", "shape"}),
    set_difference="gateseg.gates.outputs:gate_difference",
    int8_score="gateseg.gates.scoring.int8_check:gate_f1",
)
