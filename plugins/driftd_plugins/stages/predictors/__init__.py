"""The stage of the feature maps and the predictors, which are stacked on the first guess, and the final mix."""
