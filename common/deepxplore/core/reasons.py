"""Why a seed gave no finding or a run stopped, and what to try."""

FLAT = "flat gradient"
SPENT = "iterations spent"
WASHED_OUT = "washed out"
OUT_OF_REACH = "out of reach"
REJECTED = "did not pass the final check"
NO_DIFFERENCE = "no difference"
MODEL_FAILED = "a model failed"
GOAL_REACHED = "coverage goal reached"
ANSWERED = "the seeds gave the answer"
TIME_LIMIT = "time limit reached"
INTERRUPTED = "interrupted"
BELOW_MAXIMUM = "stayed below the maximum"
ONLY_CLAIMED = "claimed, but not a finding once made valid"
WITHSTOOD = "withstood every condition tried"
NOT_COVERED = "the neuron was not reached"
COVERED_MEANWHILE = "another test got there first"

ADVICE = {
    NOT_COVERED: "a larger --epsilon, more seeds or --chains would go further",
    COVERED_MEANWHILE: "nothing is amiss",
    FLAT: "the objective does not respond; check the preprocessing, or try another --method",
    SPENT: "try more iterations{larger} or another constraint",
    WASHED_OUT: "the image lost its contrast first; try {smaller}another constraint",
    OUT_OF_REACH: "no boundary lies within the constraint; try {wider}",
    REJECTED: "the models agreed again on the exact values to save; check that they are "
    "deterministic",
    MODEL_FAILED: "it raised an error or gave NaN; not_found.jsonl names the seeds and the cause",
    ONLY_CLAIMED: "the models agree on the valid input, or it is washed out",
    WITHSTOOD: "wider --limits would go further",
    NO_DIFFERENCE: "the outputs were equal to float error",
    BELOW_MAXIMUM: "try more iterations, a larger step or a looser constraint",
    GOAL_REACHED: "the run stopped before these seeds were done",
}
