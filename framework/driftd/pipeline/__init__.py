"""The pipeline that `consume`, `replay` and `Learner` share: join, learn, evaluate, report."""
