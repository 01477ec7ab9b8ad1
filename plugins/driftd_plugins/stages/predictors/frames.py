"""The stage as its passes see it. The experts are the first guess, then each predictor."""

import math

from driftd import FeatureMap, Frame, Given, Operation, Predictor, Reads, Scalar, Scratch, Stage, State, Value
from driftd_plugins.stages._ensemble import Ensemble
from driftd_plugins.stages._scaling import Scaler

AGES = 5
"""The number of age groups into which young keys fall."""

# The rows of a record's units; see `Context`.
GUESS, ERROR, CENTER, SPREAD, TRACKS = range(5)
UNITS = 5
SILENT = -math.inf
"""What a predictor that abstains leaves in its answer."""


class Scales(Frame):
    """The usual size of fields and labels: those of one key, or of a partition's young keys."""

    records = Scalar()
    labels = Scalar()
    lowest = State("outputs")
    """The lowest label that the last pass has seen, if that is below 0."""

    of_fields = Given.part(Scaler)
    of_labels = Given.part(Scaler)


class Errors(Frame):
    """The usual size of errors: those of one key at one group of leads, or of a partition's young keys."""

    count = Scalar()
    fast = State("outputs")
    slow = State("outputs")
    """Fading means of the first guess's absolute error."""
    final = State("outputs")
    """The same for the final prediction."""


class Source(Frame):
    """A feature map, and where its inputs go among all the inputs."""

    map = Given.part(FeatureMap)
    places = Given.ints("features")
    inputs = Scratch("features")


class Member(Frame):
    """A predictor, and where it finds its inputs among all the inputs."""

    predictor = Given.part(Predictor)
    places = Given.ints("features")
    inputs = Scratch("features")
    reads_entries = Given.number(bool)
    in_python = Given.number(bool)
    """True if it has a pass of its own."""


class Rest(Frame):
    """Which experts have earned their cost lately, counted in epochs of labels."""

    begun = Scalar()
    finished = Scalar()
    """The partition's labels, as the first and the last pass have counted them."""
    loss = Scalar()
    """The mix's loss in this epoch. It is in units of each key's recent error, and so hides a rise of that error."""
    log_units = Scalar()
    terms = Scalar()
    """The sum of the logarithms of those units, which shows such a rise, and their number."""
    usual_error = Scalar()
    usual_swing = Scalar()
    """The mix's error in earlier epochs, and how far it strayed from that."""
    worth = State("tracks")
    """How much greater this epoch's loss would have been without each expert."""
    asleep = State("tracks")
    """How many more epochs each one rests."""
    nap = State("tracks")
    """The length of its last rest; 0 if it has been of use since."""
    idle = State("tracks")
    """For how many epochs in a row it has worked to no use."""


class Pool(Frame):
    """What the keys of a partition have in common, apart from the plugins' state."""

    counts = State("outputs")
    """How often each class has come, with fading."""
    taught = State(AGES)
    """How many labels each age group's ensemble has learned."""
    faults = State("tracks")
    """How often each expert has raised, or answered with something that is no number."""

    scales = Given.part(Scales)
    errors = Given.part(Errors)
    ensembles = Given.parts(Ensemble)
    rest = Given.part(Rest)


class StackValues(Operation):
    """What the stage reads and writes. It keeps what it has made of a record until the label comes."""

    moment = Reads()
    pace = Reads()
    known = Reads()
    delay = Reads()
    group = Reads()
    tamed = Reads("targets")

    prediction = Value("targets", kept=True)
    probabilities = Value("classes")
    likelihood = Value("targets")
    guess = Value("targets", kept=True)
    baseline = Value("targets", kept=True)
    floor = Value("targets", fill=-math.inf)
    asked = Value(fill=0.0)
    lessons = Value(fill=0.0)
    """Whether the predictors are to predict, and how often they are to learn."""

    noted = Value(fill=0.0, kept=True)
    """0 for a record that was predicted before the model had this stage."""
    ready = Value(fill=0.0, kept=True)
    pace_then = Value(kept=True)
    labels_then = Value(fill=0.0, kept=True)
    fields_then = Value(kept=True)
    outputs_then = Value(fill=0.0, kept=True)
    has_baseline = Value(fill=0.0, kept=True)
    entries = Value("entries", 2, fill=0.0, kept=True)
    units = Value(UNITS, "all outputs", fill=0.0, kept=True)
    values = Value("all fields", kept=True)
    inputs = Value("all inputs", fill=0.0, kept=True)
    experts = Value("experts and mix", "all outputs", kept=True)

    explained = Value("explained", fill=-1.0)
    typical = Value("explained", fill=0.0)
    shares = Value("explained", "columns", fill=0.0)
    added = Value("explained", fill=0.0)
    """How far the final mix has gone from the guess with which it began."""
    entry_shares = Value("explained entries", fill=0.0)
    entries_expert = Value(fill=0.0)
    """The part of that which is due to each entry, and the expert that has said so."""


class Stack(Stage):
    """The state of a key, and of its partition."""

    scales = Given.part(Scales)
    errors = Given.parts(Errors)
    ensembles = Given.parts(Ensemble)
    """One of each for each group of leads."""
    sources = Given.parts(Source)
    members = Given.parts(Member)
    in_python = Given.ints("predictors")
    """The places of the predictors that have a pass of their own."""
    pool = Given.shared_part(Pool)

    classify = Given.number(bool)
    has_tracks = Given.number(bool)
    keeps_sign = Given.number(bool)
    baseline = Given.number(int)
    """The field that holds it, or -1."""
    positive = Given.number(int)
    """The output of the class of interest, or -1 for the rarer class."""

    column = Given.ints("features")
    categorical = Given.floats("features")
    """Each field's column in the batch, and whether it holds categories."""
    scaled_place = Given.ints("features")
    raw_place = Given.ints("features")
    """Where each field goes among the inputs, in standard units and as it came; -1 for nowhere."""
    unmet = Given.ints("unmet")
    """The columns of the batch that are no field yet."""
    class_code = Given.ints("classes")
    output_of = Given.ints("codes")
    """From an output to the code of its class, and back; -1 for a class that is no output yet."""

    x = Scratch("features")
    scale = Scratch("features")
    label = Scratch("outputs")
    mixed = Scratch("outputs")
    weights = Scratch("tracks")
